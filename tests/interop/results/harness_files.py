"""Result files in the layouts of Inspect AI 0.3 and NeMo Evaluator 0.3.

tests/slow/test_harnesses.py reads what those tools really write.
"""

import json
import shutil
from pathlib import Path
from statistics import fmean

from quantfront.interop.results.inspect_files import zipfile

MODEL = "vllm/acme/base"
# What lighteval 0.13 wrote for 20 sums, answered by a scripted model with the seeds 1 and 2.
LIGHTEVAL = Path(__file__).parent / "lighteval_0_13"


def grades(questions=40, repeats=2, lost=0):
    """Each (question, repeat)'s grade, in no tidy order. The first `lost` questions are wrong."""
    return {
        (question, repeat): int(question >= lost and (question + repeat) % 5 > 0)
        for repeat in reversed(range(repeats))
        for question in range(questions)
    }


def inspect_log(graded, model=MODEL, **settings):
    repeats = 1 + max(repeat for _, repeat in graded)
    metrics = {"accuracy": {"value": fmean(graded.values())}, "stderr": {"value": 0.04}}
    usage = {"output_tokens": 30}
    content = [{"type": "reasoning", "reasoning": "Hmm."}, {"type": "text", "text": "It is 7."}]
    output = {"choices": [{"message": {"content": content}, "stop_reason": "stop"}], "usage": usage}
    call = {"event": "model", "model": model, "output": {"usage": usage}}
    return {
        "version": 2,
        "status": "success",
        "eval": {
            "task": "inspect_evals/sums",
            "model": model,
            "dataset": {"name": "sums", "samples": 40},
            "config": {"epochs": repeats},
        },
        "plan": {"steps": [{"solver": "generate"}], "config": {"temperature": 0.6, **settings}},
        "results": {
            "total_samples": len(graded),
            "completed_samples": len(graded),
            "scores": [{"name": "match", "scorer": "match", "metrics": metrics}],
        },
        "stats": {"model_usage": {model: usage}},
        "samples": [
            {
                "id": question,
                "epoch": repeat + 1,
                "input": [{"id": f"{model}{repeat}", "role": "user", "content": f"Q{question}?"}],
                "target": "7",
                "output": output,
                "scores": {"match": {"value": "IC"[grade]}},
                "events": [call, call, {"event": "span_begin", "type": "scorers"}, call],
            }
            for (question, repeat), grade in graded.items()
        ],
    }


def save_inspect(log, path, compression=zipfile.ZIP_ZSTANDARD):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps(log))
        return path
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(log | {"samples": None}))
        for each in log["samples"]:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    return path


def save_nemo(folder, graded, task="sums", model="acme/base", details=None):
    """Write a benchmark's three files. `details` are the first answer's scoring details."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [
        {
            "problem_idx": question,
            "repeat": repeat,
            "reward": grade,
            "prompt": f"Q{question}?",
            "model_response": "It is 7.",
            "expected_answer": "7",
            "scoring_details": {},
            "metadata": {"benchmark": task},
            "tokens": 99,
            "trajectory": [{"final_metrics": {"total_completion_tokens": 30}}],
            "model": {"finish_reason": "length" if question == 3 else "stop"},
        }
        for (question, repeat), grade in graded.items()
    ]
    rows[0]["scoring_details"] = details or {}
    for name in ("results.jsonl", "trajectories.jsonl"):
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    questions = len({question for question, _ in graded})
    scores = {"pass@2": {"value": 1.0}, "pass@1": {"value": round(fmean(graded.values()), 4)}}
    counts = {"samples": questions, "repeats": len(graded) // questions}
    bundle = {"config": {"model": model}, "benchmark": {"name": task, "scores": scores, **counts}}
    (folder / f"eval-20260102T030405Z-{task}.json").write_text(json.dumps(bundle))
    return folder


def save_lighteval(top, model, seed, key="sums|0"):
    """Lay a run out as lighteval does, and return its results file and its details file."""
    stamp = f"2026-01-02T03-04-0{seed}.123456"
    results = top / "results" / "acme" / model / f"results_{stamp}.json"
    details = top / "details" / "acme" / model / stamp / f"details_{key}_{stamp}.parquet"
    for path in (results, details):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(LIGHTEVAL / f"{model}-{seed}{path.suffix}", path)
    return results, details
