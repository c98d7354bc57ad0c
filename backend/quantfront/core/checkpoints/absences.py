"""Weights that a checkpoint should hold and does not. vLLM does not check a quantized one."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from quantfront.core.checkpoints.contents import EXPERT, Contents
from quantfront.core.checkpoints.issues import EVERYTHING, Fault, Issues
from quantfront.core.structure import DECODER

EXPERT_COUNTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
_GOES_WITH = {"up_proj": "down_proj", "gate_up_proj": "down_proj", "v_proj": "k_proj"}
_MOST_BLOCKS = 10_000


def check_nothing_is_absent(contents: Contents, issues: Issues) -> None:
    found = {"experts": _experts(contents), EVERYTHING: _others(contents)}
    for capability, names in found.items():
        if absent := list(names):
            says = f"The shards hold no weights for {absent[0]}. Missing in all: {len(absent):,}."
            fix = "Copy the checkpoint again, or ask the producer to export it again."
            fault = Fault("missing-tensors", "L3", says, fix, "Weights", "As the config has them.")
            issues.note(capability, fault, absent)


def _experts(contents: Contents) -> Iterator[str]:
    layers = defaultdict(set)
    for matrix in contents.matrices:
        if expert := EXPERT.fullmatch(matrix.name):
            layers[expert[1]].add((int(expert[2]), expert[3]))
    stated = contents.artifact.setting(*EXPERT_COUNTS) or 0
    for layer, held in layers.items():
        count = min(max(stated, 1 + max(number for number, _ in held)), 2 * len(held) + 1024)
        wanted = product(range(count), sorted({leaf for _, leaf in held}))
        yield from (f"{layer}.{n}.{leaf}" for n, leaf in wanted if (n, leaf) not in held)
    owners = {
        name.partition(".experts.")[0] for name in contents.artifact.tensors if ".experts." in name
    }
    for matrix in contents.matrices if owners else ():
        parent = matrix.name.rpartition(".")[0]
        if (matrix.family, matrix.leaf) == ("router", "gate") and parent not in owners:
            yield f"{parent}.experts"


def _others(contents: Contents) -> Iterator[str]:
    matrices, artifact = contents.matrices, contents.artifact
    names = {matrix.name for matrix in matrices}
    for matrix in matrices:
        partner = f"{matrix.name.rpartition('.')[0]}.{_GOES_WITH.get(matrix.leaf)}"
        is_plain = matrix.family in ("attention", "mlp", "shared_experts")
        if is_plain and matrix.leaf in _GOES_WITH and partner not in names:
            yield partner
    blocks = {
        next((part for part in matrix.name.split(".") if part.isdecimal()), None)
        for matrix in matrices
        if matrix.family in (*DECODER, "other")
    }
    depth = min(artifact.setting("num_hidden_layers") or 0, _MOST_BLOCKS)
    yield from (f"block {block}" for block in range(depth) if str(block) not in blocks)
    if vocabulary := artifact.setting("vocab_size"):
        tables = sum(
            m.family in ("embedding", "head") or m.shape[:1] == (vocabulary,) for m in matrices
        )
        if tables < 1 + (artifact.config.get("tie_word_embeddings") is False):
            yield "the embedding or the output head"
