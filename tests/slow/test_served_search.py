"""A search with repeats, scored in real servers that it starts itself, killed and resumed."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import yaml

from tests.support import transformers_command
from tests.support.task_files import write_task
from tests.support.waiting import until

QUANTFRONT = Path(sys.executable).with_name("quantfront")
# An answer is right if it has a vowel, which a tiny model manages part of the time.
HAS_A_VOWEL = {
    "generation_kwargs": {"until": [" "], "do_sample": False, "max_gen_toks": 40},
    "doc_to_text": "question",
    "metric_list": [{"metric": "exact_match", "regexes_to_ignore": ["[aeiou]"]}],
    "filter_list": [
        {
            "name": "letter",
            "filter": [
                {"function": "regex", "regex_pattern": "([aeiou])"},
                {"function": "take_first"},
            ],
        }
    ],
}


def test_a_served_search_resumes_from_its_stored_answers(pinned_model, tmp_path):
    rows = [{"question": f"{n} of the names of the c", "answer": "e"} for n in range(20)]
    task = write_task(tmp_path, "gsm8k", rows, **HAS_A_VOWEL)
    spec = {
        "model": str(pinned_model),
        "objective": "memory",
        "family": "int8",
        "score_in": "runtime",
    }
    spec |= {"benchmarks": [{"name": task.name, "repeats": 3, "generation": {"temperature": 0.8}}]}
    spec |= {"limit": 8, "length_limit": 50, "reruns": 0, "budget": {"candidates": 0}}
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec | {"recipes": [{"format": "int8"}]}))
    home, command = tmp_path / "home", [QUANTFRONT, "search", tmp_path / "spec.yaml", "--json"]
    environment = os.environ | {
        "QUANTFRONT_HOME": str(home),
        "QUANTFRONT_VLLM_COMMAND": shlex.join([sys.executable, transformers_command.__file__]),
        "CUDA_VISIBLE_DEVICES": "",
    }

    def chunks():
        return {path for path in home.rglob("*.json") if "outcomes" in path.parts}

    with subprocess.Popen(command, env=environment, cwd=tmp_path) as first:
        until(lambda: len(chunks()) >= 2 or first.poll() is not None, 300)
        started = psutil.Process(first.pid).children(recursive=True)
        assert any("serve" in each.cmdline() for each in started)
        first.kill()
    assert not psutil.wait_procs(started, 30)[1]
    before = chunks()

    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    search = json.loads(done.stdout)
    assert search["state"] == "finished", search["stop_reason"]
    candidate = search["candidates"][1]
    (result,) = candidate["benchmarks"]
    assert candidate["evidence_kind"] == "served"
    assert (result["questions"], result["n"] % 60, result["baseline"] > 0) == (20, 0, True)
    # The server's seeds are not reliable, so a chunk generated twice would have two files.
    assert before < chunks() and len(chunks()) == len({p.name.split(".")[0] for p in chunks()})
