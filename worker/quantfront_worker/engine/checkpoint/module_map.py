"""Match a checkpoint's stored matrices to the modules that transformers builds for them."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, apply_renamings

from quantfront.core.checkpoints.contents import EXPERT, Contents, Matrix
from quantfront.core.quantization.schemes import Scheme
from quantfront_worker.engine.model.loading import empty_model, read_config

# For each of an expert's matrices: the fused tensors that it may go into, and which half of them.
# Experts without a gate, as Nemotron's, have an `up_proj` of their own.
_FUSED_INTO = {
    **dict.fromkeys(("gate_proj", "w1"), (("gate_up_proj",), 0)),
    **dict.fromkeys(("up_proj", "w3"), (("gate_up_proj", "up_proj"), 1)),
    "gate_up_proj": (("gate_up_proj",), 0),
    **dict.fromkeys(("down_proj", "w2"), (("down_proj",), 0)),
}


class StoredModules:
    """A checkpoint's matrices, grouped by the transformers module that each is loaded into."""

    def __init__(self, folder: Path, contents: Contents) -> None:
        self.contents = contents
        self.model = empty_model(read_config(folder))
        conversions = get_model_conversion_mapping(self.model)
        self._renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        self._names = {*dict(self.model.named_modules()), *dict(self.model.named_parameters())}

    @cached_property
    def matrices(self) -> dict[str, list[Matrix]]:
        """Each module's matrices. Fused experts have one per expert and projection, in order."""
        placed: dict[str, list[tuple[tuple[int, int], Matrix]]] = defaultdict(list)
        for matrix in self.contents.matrices:
            name, place = self.module(matrix.name), (0, 0)
            if (expert := EXPERT.fullmatch(name)) and expert[3] in _FUSED_INTO:
                projections, half = _FUSED_INTO[expert[3]]
                candidates = (f"{expert[1]}.{each}" for each in projections)
                if fused := next((each for each in candidates if each in self._names), None):
                    name, place = fused, (int(expert[2]), half)
            placed[name].append((place, matrix))
        return {
            name: [matrix for _, matrix in sorted(members, key=lambda member: member[0])]
            for name, members in placed.items()
        }

    def matrices_in(self, parent: str) -> list[Matrix]:
        """The matrices of all modules under `parent`, such as a decoder block."""
        inside = (each for name, each in self.matrices.items() if name.startswith(f"{parent}."))
        return [matrix for each in inside for matrix in each]

    def schemes(self) -> dict[str, Scheme]:
        """Each module's quantization scheme. Modules with float or mixed matrices are left out."""
        return {n: scheme for n, each in self.matrices.items() if (scheme := one_scheme(each))}

    def module(self, key: str) -> str:
        """The name that transformers gives a stored module, as it renames some while loading."""
        renamed: str = apply_renamings(f"{key}.weight", self._renamings)
        name = renamed.removesuffix(".weight")
        # Some releases, as DeepSeek-V4, leave out the `model.` that begins most names.
        prefixed = f"{self.model.base_model_prefix}.{name}"
        root = name.partition(".")[0]
        return name if root in self._names else prefixed


def one_scheme(matrices: list[Matrix]) -> Scheme | None:
    """The scheme that all of these matrices are quantized in, if there is one."""
    schemes = {None if matrix.is_float else matrix.scheme for matrix in matrices}
    return schemes.pop() if len(schemes) == 1 else None
