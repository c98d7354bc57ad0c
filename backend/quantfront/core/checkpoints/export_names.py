"""Work out vLLM's and SGLang's names for the modules of a checkpoint that Quantfront exports.

Runtimes fuse and rename layers before they match them against the quantization config, so the
config must list those names too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from quantfront.core.checkpoints.checks.name_matching import layers_of
from quantfront.core.checkpoints.contents import Contents, Matrix
from quantfront.core.checkpoints.quant_config import ConfigGroup
from quantfront.core.deployment.runtime_names import (
    MATCHING_RUNTIMES,
    SGLANG_DRAFT_ROOTS,
    Layer,
    Naming,
)
from quantfront.core.draft_blocks import draft_roots

_OUTSIDE_THE_DECODER = ("vision", "adapter")
# The start of the names in a draft block that is numbered as the decoder's blocks are.
_EXTRA_BLOCK = re.compile(r"(model\.)?layers\.\d+\.")


@dataclass
class Aliases:
    """The layers, under vLLM's and SGLang's names, that a checkpoint's modules are loaded into."""

    floats: list[Layer] = field(default_factory=list)
    # By config group: each layer, with one of the matrices that are loaded into it.
    quantized: dict[ConfigGroup, list[tuple[Layer, Matrix]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # Roots of subtrees that are entirely float. Runtimes put these under various prefixes.
    float_trees: list[str] = field(default_factory=list)


def aliases_of(contents: Contents, dialect: str) -> Aliases:
    """Collect the layers that vLLM and SGLang would build for the checkpoint."""
    types = contents.files.model_types
    found = Aliases(float_trees=sorted({*_float_towers(contents), *_float_drafts(contents)}))
    for runtime in MATCHING_RUNTIMES:
        naming = Naming(runtime, types[0] if types else "", dialect)
        for layer, (first, *_) in layers_of(contents.matrices, naming).items():
            draft = _EXTRA_BLOCK.match(layer.name) if contents.is_draft(first) else None
            if draft and runtime == "sglang":
                layer = layer.moved(draft[0], f"{SGLANG_DRAFT_ROOTS[0]}.")
            if first.is_float:
                found.floats.append(layer)
            elif first.group:
                found.quantized[first.group].append((layer, first))
    return found


def _float_towers(contents: Contents) -> Iterator[str]:
    towers = defaultdict(list)
    for matrix in contents.matrices:
        towers[matrix.name.removeprefix("model.").partition(".")[0]].append(matrix)
    for name, matrices in towers.items():
        if all(m.is_float and m.family in _OUTSIDE_THE_DECODER for m in matrices):
            yield name


def _float_drafts(contents: Contents) -> Iterator[str]:
    if contents.draft_tensors and not any(map(contents.is_draft, contents.quantized)):
        yield from draft_roots(contents.draft_tensors, contents.files.config)
        yield from SGLANG_DRAFT_ROOTS
