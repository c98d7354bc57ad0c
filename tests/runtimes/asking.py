"""Ask vLLM or SGLang how it would load checkpoints, and compare that with what they hold."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from quantfront.core.checkpoints.inspection import group_tensors
from quantfront.interop.checkpoints.reader import read_checkpoint
from tests.support.needs import runtimes_python

PROBE = Path(__file__).with_name("probe")
NOT_LOADED = "not loaded"

# LLaVA reads its tower's last block but one, and SGLang gives a draft the decoder's own tables.
_UNUSED = re.compile(
    r"vision_tower\.vision_model\.encoder\.layers\.1\.|model\.layers\.2\.(embed_tokens|shared_head)"
)
# SGLang leaves out Llama 4's vision tower, since a tiny checkpoint's one shard has no index.
_SCALE_OR_BIAS = re.compile(r"(?!vision_model\.).*(scale|scale_2|bias)")


def ask(runtime, cases, scratch):
    """For each (folder, draft): the matrices that the runtime misreads, and what it makes of them.

    With `draft`, it builds the model for speculative decoding, and loads the draft blocks. `cases`
    is a dict, and the result has its keys.
    """
    questions, held = defaultdict(dict), {}
    for key, (folder, draft) in cases.items():
        contents = group_tensors(read_checkpoint(folder))
        held[key] = _stored(contents, draft)
        shapes = {name: shape for name, (shape, _) in held[key].items()}
        mode = "native" if contents.files.quant_config.is_native else "decisions"
        questions[mode][key] = {"folder": str(folder), "draft": draft, "tensors": shapes}
    answers = _probe(runtime, questions, scratch)
    return {key: _misread(stored, answers[key]) for key, stored in held.items()}


def load(runtime, cases, scratch):
    """For each (folder, draft): what goes wrong as the runtime loads the files themselves."""
    questions = {
        key: {"folder": str(folder), "draft": draft, "scales": _scales_and_biases(folder, draft)}
        for key, (folder, draft) in cases.items()
    }
    answers = _probe(runtime, {"tensors": questions}, scratch)
    return {key: {k: v for k, v in answer.items() if v} for key, answer in answers.items()}


def _scales_and_biases(folder, draft):
    contents = group_tensors(read_checkpoint(folder))
    keys = (key for key in contents.files.tensors if (key in contents.draft_tensors) == draft)
    return [key for key in keys if _SCALE_OR_BIAS.fullmatch(key)]


def _probe(runtime, questions_by_mode, scratch):
    for mode, questions in questions_by_mode.items():
        (scratch / mode).mkdir()
        (scratch / mode / "questions.json").write_text(json.dumps(list(questions.values())))
    command = [runtimes_python(), PROBE, runtime, scratch]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=scratch)
    assert ran.returncode == 0, ran.stderr[-4000:]
    found = {}
    for mode, questions in questions_by_mode.items():
        answers = json.loads((scratch / mode / "answers.json").read_text())
        found |= zip(questions, answers, strict=True)
    return found


def _stored(contents, draft):
    """Each matrix's shape in floats, and the decision that it needs, by its weight's name."""
    quant_config = contents.files.quant_config
    found = {}
    for matrix in contents.matrices:
        if contents.is_draft(matrix) != draft:
            continue
        if matrix.is_float:
            decision = "float"
        elif quant_config.is_native:
            decision = str(matrix.scheme.weights.bits)
        elif quant_config.dialect == "modelopt":
            decision = matrix.group.name
        else:
            weights, inputs = matrix.scheme.weights, matrix.scheme.activations
            bits = inputs.bits if inputs else 16
            decision = f"{weights.kind}{weights.bits} {weights.strategy}, inputs {bits}"
        key = matrix.name if matrix.name in contents.files.tensors else f"{matrix.name}.weight"
        found[key] = matrix.shape, decision
    return found


def _misread(stored, answer):
    if "failure" in answer:
        return {"the model": answer["failure"]}
    decided = {key: answer["decisions"].get(key, [NOT_LOADED]) for key in stored}
    return {
        key.removesuffix(".weight"): "; ".join(decided[key])
        for key, (_, needed) in stored.items()
        if decided[key] != [needed] and not (decided[key] == [NOT_LOADED] and _UNUSED.match(key))
    }
