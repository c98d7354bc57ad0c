"""Give tensors that have transformers' names in memory the names that the source's files use.

Runtimes load a quantized checkpoint with the code that loads its source, so the names must agree.
"""

from modelopt.torch.export.quant_aware_conversion import revert_weight_conversion_quant_aware
from torch import Tensor

from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel

# The matrices that an export makes of each expert's share of a fused tensor.
_EXPERT_MATRICES = {"gate_up_proj": ("gate_proj", "up_proj")}


class StoredNames:
    def __init__(self, source: StreamedModel) -> None:
        self._model = source.model
        self._stored: dict[str, str] = {}  # for weights, and for the modules above them
        for name, keys in source.stored_keys.items():
            if matrices := source.weights.modules.matrices.get(name):
                self._learn_experts(name, [matrix.name for matrix in matrices], source)
            if len(keys) == 1 and not source.is_stored_by_expert(name):
                self._learn(name, keys[0])
        # A tied head has no stored name. Once it is untied, it goes beside the stored decoder.
        if source.head_tied_to:
            parent, is_nested, _ = self._name(source.head_tied_to).rpartition(".model.")
            if is_nested:
                self._stored.setdefault(source.head_name, f"{parent}.lm_head")
        # Linear layers that transformers cuts out of, or joins from, other stored matrices.
        self._reshaped = {
            name.removesuffix(".weight") for name in source.converted if name.endswith(".weight")
        }

    def restore(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the tensors under their stored names. Scales go where their weights go."""
        reshaped = {k: t for k, t in tensors.items() if k.rpartition(".")[0] in self._reshaped}
        renamed = {self._name(key): each for key, each in tensors.items() if key not in reshaped}
        if reshaped:
            renamed |= revert_weight_conversion_quant_aware(self._model, reshaped)
        return renamed

    def _name(self, key: str) -> str:
        known = key
        while known and known not in self._stored:
            known = known.rpartition(".")[0]
        return self._stored[known] + key.removeprefix(known) if known else key

    def _learn(self, name: str, stored: str) -> None:
        """Note a stored name, and those of the modules above it as far up as the two agree."""
        own, theirs = name.split("."), stored.split(".")
        while own and theirs:
            self._stored.setdefault(".".join(own), ".".join(theirs))
            if own.pop() != theirs.pop():
                break

    def _learn_experts(self, name: str, matrices: list[str], source: StreamedModel) -> None:
        if not source.is_stored_by_expert(name):
            return
        layer, _, projection = name.rpartition(".")
        leaves = _EXPERT_MATRICES.get(projection, (projection,))
        for index, stored in enumerate(matrices):
            expert, place = divmod(index, len(leaves))
            self._learn(f"{layer}.{expert}.{leaves[place]}", stored)
