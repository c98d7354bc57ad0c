"""Ask a runtime what it makes of checkpoints. This runs in the runtimes' own environment.

Usage: python probe RUNTIME FOLDER, where FOLDER has a subfolder for each mode that is asked for.
Each holds questions.json and gets answers.json.

The runtime builds its own model class from each config, and its own quantization config decides
each layer. In the modes `decisions` and `native`, its `load_weights` then shows which stored matrix
goes into which layer. In the mode `tensors`, it loads the checkpoint's files into quantized layers.
"""

import importlib
import json
import multiprocessing
import os
import sys
import traceback
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1"}
os.environ["SGLANG_EXTERNAL_MODEL_PACKAGE"] = "no_models"

import absent_packages
import native_methods
from decisions import load_and_trace, record_decisions
from real_tensors import load_files


def answer(folder):
    mode = folder.name
    if mode == "decisions":
        runtime.record_every_decision()
    elif mode == "tensors":
        runtime.do_without_kernels()
    runtime.start(folder)
    if mode == "native":
        for config_class in getattr(native_methods, f"in_{name}")():
            record_decisions(config_class, runtime.float_method)
    answers = []
    for question in json.loads((folder / "questions.json").read_text()):
        try:
            model = runtime.build(question["folder"], question["draft"])
            if mode == "tensors":
                answers.append(load_files(model, question["folder"], question["scales"]))
            else:
                answers.append({"decisions": load_and_trace(model, question["tensors"])})
        except Exception:
            answers.append({"failure": traceback.format_exc()})
    (folder / "answers.json").write_text(json.dumps(answers))


name, scratch = sys.argv[1], Path(sys.argv[2]).resolve()
absent_packages.install(kernels=name == "sglang")
runtime = importlib.import_module(f"in_{name}")
# Each mode patches the runtime in its own way, so it runs in a fork. The slow import is shared.
for questions in sorted(scratch.glob("*/questions.json")):
    child = multiprocessing.get_context("fork").Process(target=answer, args=[questions.parent])
    child.start()
    child.join()
    if child.exitcode:
        sys.exit(f"The mode {questions.parent.name} ended with status {child.exitcode}.")
