"""CPU time to score multiple-choice tasks: Quantfront against upstream lm-eval, in BF16 and FP8.

Usage: OMP_NUM_THREADS=1 python -m benchmarks.evaluation_speed ARC_EASY.jsonl

Prefix sharing computes a question once for all of its choices, so its gain depends on the task.
ARC-Easy has a long question and four short choices. The generated task is the low end: a short
question and two long choices.

The peer is lm-eval's Hugging Face backend, at the fastest of the batch sizes tried. For FP8 it
scores ModelOpt's in-memory model, and Quantfront scores that model's export. Both compute in
float32 in this process. A time runs from a loaded model and task to graded items.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lm_eval
import modelopt.torch.quantization as mtq
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from quantfront.core.evaluation.benchmark import Task
from quantfront.core.evaluation.early_stopping import chunks_of
from quantfront.core.evaluation.outcomes import Item
from quantfront.interop.data.text import built_in_passages
from quantfront.interop.model_source import fetch, pin_hub_model
from quantfront.settings import cpu_tuning
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.evaluation.lm_eval import tasks
from quantfront_worker.engine.evaluation.lm_eval.grading import score_prompts
from quantfront_worker.engine.evaluation.lm_eval.prompts import build_prompts
from quantfront_worker.engine.model.loading import Model
from quantfront_worker.engine.model.tokenizer import load_tokenizer
from quantfront_worker.jobs.child import allocator_settings
from tests.support.loading import load_checkpoint
from tests.support.scoring import responder_of
from tests.support.stock_export import export_with_stock_modelopt
from tests.support.task_files import rows_of, write_task

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CALIBRATION_TOKENS = 512
QUESTION_WORDS = (4, 10)  # the fewest and the most, in the generated task
CHOICE_WORDS = (10, 30)


@dataclass(frozen=True)
class Timing:
    seconds: float
    likelihoods: dict[int, list[float]]  # of each choice, by the question's number
    batch_size: int | None = None


def long_choice_rows(count: int) -> list[dict[str, Any]]:
    """Generate questions with two long choices, from runs of words in Python's documentation."""
    words = [word for word in " ".join(built_in_passages("python-docs")).split() if word.isalpha()]
    draw = random.Random(0)

    def phrase(lengths: tuple[int, int]) -> str:
        length = draw.randint(*lengths)
        start = draw.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    return [
        {
            "query": f"Question: {phrase(QUESTION_WORDS)}?",
            "choices": [phrase(CHOICE_WORDS), phrase(CHOICE_WORDS)],
            "gold": draw.randrange(2),
        }
        for _ in range(count)
    ]


@torch.no_grad()
def quantize_to_fp8(model: Model, tokenizer: Any) -> None:
    text = " ".join(built_in_passages("python-docs")[:8])
    tokens = torch.tensor([tokenizer(text).input_ids[:CALIBRATION_TOKENS]])
    mtq.quantize(model, mtq.FP8_DEFAULT_CFG, lambda quantized: quantized(tokens))


def time_peer(model: Model, tokenizer: Any, task_file: Path, batch_size: int) -> Timing:
    manager = TaskManager(include_path=str(task_file.parent), include_defaults=False)
    task = manager.load([task_file.stem])
    backend = HFLM(model, tokenizer=tokenizer, batch_size=batch_size)
    started = time.process_time()
    samples = lm_eval.evaluate(backend, task, bootstrap_iters=0)["samples"][task_file.stem]
    seconds = time.process_time() - started
    print(f"lm-eval on {task_file.stem} at batch {batch_size}: {seconds:.1f} s", file=sys.stderr)
    likelihoods = {s["doc_id"]: [answer[0] for answer in s["filtered_resps"]] for s in samples}
    return Timing(seconds, likelihoods, batch_size)


def time_quantfront(folder: Path, tokenizer: Any, task_file: Path) -> Timing:
    task = Task(source=str(task_file))
    ((name, member),) = tasks.load(task, Artifacts(task_file.parent)).members.items()
    responder = responder_of(folder, tokenizer, task)
    responder.respond("loglikelihood", [Instance("loglikelihood", {}, ("a", " b"), 0)])  # loads it
    started = time.process_time()
    suite = tasks.suite_of(name, member, task)
    prompts = build_prompts(suite, task, tokenizer)
    items: list[Item] = []
    for part in chunks_of(len(prompts), "choices"):
        asked = [(prompt, 0) for prompt in prompts[part]]
        items += score_prompts(responder, suite, asked, task.directory, abridges=False).items
    seconds = time.process_time() - started
    return Timing(seconds, {int(i.id.rpartition("/")[2]): list(i.likelihoods) for i in items})


def measure(
    task_files: dict[str, Path], batch_sizes: list[int], fp8_folder: Path
) -> dict[tuple[str, str], tuple[Timing, Timing]]:
    """Return the peer's timing and Quantfront's, by format and task."""
    source = fetch(pin_hub_model(MODEL, None))
    model, tokenizer = load_checkpoint(source), load_tokenizer(source)
    # The peer goes first, since Quantfront patches lm-eval when it loads a task.
    peer = {}
    for format_name in ("BF16", "FP8"):
        if format_name == "FP8":
            quantize_to_fp8(model, tokenizer)
        for task, file in task_files.items():
            timings = [time_peer(model, tokenizer, file, size) for size in batch_sizes]
            peer[format_name, task] = min(timings, key=lambda timing: timing.seconds)
    export_with_stock_modelopt(model, fp8_folder)
    results = {}
    for format_name, folder in (("BF16", source), ("FP8", fp8_folder)):
        for task, file in task_files.items():
            ours = time_quantfront(folder, tokenizer, file)
            results[format_name, task] = peer[format_name, task], ours
    return results


def largest_difference(peer: Timing, ours: Timing) -> float:
    return max(
        abs(theirs - own)
        for number, row in peer.likelihoods.items()
        for theirs, own in zip(row, ours.likelihoods[number], strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arc_easy", type=Path, help="rows with `query`, `choices` and `gold`")
    parser.add_argument("--arc-items", type=int, default=64)
    parser.add_argument("--generated-items", type=int, default=40)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 64], help="the peer's")
    options = parser.parse_args()
    # ModelOpt prints to standard output as it goes.
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        folder = Path(scratch)
        arc = rows_of(options.arc_easy)[: options.arc_items]
        generated = long_choice_rows(options.generated_items)
        task_files = {
            "ARC-Easy": write_task(folder, "arc", arc),
            "Two long choices": write_task(folder, "arc", generated, task="long_choices"),
        }
        results = measure(task_files, options.batch_sizes, folder / "fp8")
    capability = torch.backends.cpu.get_cpu_capability()
    print(f"Threads: {torch.get_num_threads()}. CPU: {capability}. CPU tuning: {cpu_tuning()}.\n")
    print("| Task | Items | Format | lm-eval | Quantfront | Ratio | Log-likelihoods differ by |")
    print("|---|---|---|---|---|---|---|")
    for (format_name, task), (peer, ours) in results.items():
        print(
            f"| {task} | {len(ours.likelihoods):,} | {format_name} "
            f"| {peer.seconds:.1f} s at batch {peer.batch_size} | {ours.seconds:.1f} s "
            f"| {peer.seconds / ours.seconds:.1f}× | {largest_difference(peer, ours):.2g} |"
        )


if __name__ == "__main__":
    # Both sides get a worker's allocator settings, which glibc reads only when a process starts.
    if not os.environ.keys() >= (settings := allocator_settings(None)).keys():
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)
    main()
