"""The reference loader: runs a checkpoint from its files, with its quantization reproduced.

Plain transformers ignores a ModelOpt export's scales without an error, and computes garbage.
Here weights are dequantized as they are loaded, and activations are quantized on every call, as in
a runtime.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from quantfront.core.base import digest
from quantfront.core.checkpoints.checks.kv_cache import sides_of
from quantfront.core.checkpoints.contents import Matrix
from quantfront.core.checkpoints.tensors import SMOOTHING
from quantfront.core.quantization.schemes import QuantArgs, Scheme
from quantfront.core.structure import fused_name
from quantfront.interop.errors import FormatError, Irreproducible
from quantfront_worker.engine.checkpoint.dequantize import Parts, Quantizer, input_quantizer
from quantfront_worker.engine.checkpoint.kv_cache import CacheRounding, quantize_cache
from quantfront_worker.engine.checkpoint.stored_weights import StoredWeights
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.model import experts
from quantfront_worker.engine.model.loading import Model

_ACTIVATION_PARTS = ("input_", *SMOOTHING)
# Older checkpoints store these buffers, which transformers computes from the config.
_DERIVED_BUFFERS = (r"rotary_emb\.inv_freq$", r"position_ids$")


class ReferenceModel:
    """A checkpoint's model with its quantization in place. `streamed` loads its weights.

    With `float_activations`, only the weights are as the checkpoint has them: that is how a
    quantized release is run as the baseline. Raises FormatError for damaged files, and
    Irreproducible for a quantization scheme that this loader cannot simulate.
    """

    def __init__(self, folder: Path, *, float_activations: bool = False) -> None:
        self.streamed = StreamedModel(folder)
        self.model: Model = self.streamed.model
        weights = self.streamed.weights
        parameters = dict(weights.modules.model.named_parameters())
        self._built = {name.removesuffix(".weight") for name in parameters}
        self._fused = {n for n in self._built & parameters.keys() if parameters[n].dim() == 3}
        # The matrices in the files that each module's weights are dequantized from.
        self.quantized: dict[str, list[Matrix]] = {
            name: matrices
            for name, matrices in weights.modules.matrices.items()
            if name in self._built and not matrices[0].is_float
        }
        # How many quantized matrices transformers has no module for.
        self.unbuilt = len(weights.whole.quantized) - sum(map(len, self.quantized.values()))
        self._inputs: dict[str, _InputRounding] = {}
        self._caches: list[CacheRounding] = []
        if quant_config := weights.contents.files.quant_config:
            self._must_place_every_tensor()
            self._must_have_the_unused_weights()
            if not float_activations:
                self._quantize_inputs()
                if quant_config.kv_cache:
                    self._quantize_cache(quant_config.kv_cache)

    def module_of(self, name: str) -> nn.Module:
        """Return the torch module for a key of `quantized`. Fused experts share one module."""
        path = name.rpartition(".")[0] if name in self._fused else name
        module: nn.Module = self.model.get_submodule(path)
        return module

    @contextmanager
    def without_rounding(self) -> Iterator[None]:
        """A context in which activations and the KV cache stay float."""
        roundings: list[_InputRounding | CacheRounding] = [*self._inputs.values(), *self._caches]
        try:
            for each in roundings:
                each.is_on = False
            yield
        finally:
            for each in roundings:
                each.is_on = True

    def must_have_rounded_the_cache(self) -> None:
        """After a forward pass, raise Irreproducible if any layer bypassed the FP8 KV cache.

        Such a layer would be scored unquantized, and could pass wrongly.
        """
        if any(each.used != set("qkv") for each in self._caches):
            raise Irreproducible("The reference loader cannot reproduce this model's FP8 KV cache.")

    def _must_place_every_tensor(self) -> None:
        ignored = [*_DERIVED_BUFFERS, *(self.model._keys_to_ignore_on_load_unexpected or ())]
        for key in self.streamed.unplaced:
            if not any(re.search(pattern, key) for pattern in ignored):
                raise FormatError(
                    f"The checkpoint holds tensors of unknown meaning, such as {key}."
                )

    def _must_have_the_unused_weights(self) -> None:
        """Load what text never needs, such as a vision tower, one layer at a time."""
        streamed, layers = self.streamed, defaultdict(set)
        for name in streamed.outside - streamed.entry - streamed.exit:
            numbered = re.match(r".*?\.\d+\.", name)
            layers[numbered[0] if numbered else ""].add(name)
        for names in layers.values():
            with streamed.loaded(frozenset(names)):
                pass

    def _quantize_inputs(self) -> None:
        weights, last = self.streamed.weights, threading.local()
        shared: dict[str, _InputRounding] = {}  # one for a fused group's members that round alike
        for name, matrices in self.quantized.items():
            scheme = matrices[0].scheme
            assert scheme
            members = [_activation_scales(weights, matrix) for matrix in matrices]
            if input_quantizer(scheme, members):
                scales = [{part: t.tolist() for part, t in each.items()} for each in members]
                key = digest(fused_name(name), repr(scheme.activations), scales)
                self._inputs[name] = shared.setdefault(key, _InputRounding(scheme, members, last))
        for name in self._inputs.keys() - self._fused:
            self.module_of(name).register_forward_pre_hook(self._inputs[name].before_layer)
        for path in {name.rpartition(".")[0] for name in self._inputs.keys() & self._fused}:
            fused = self.model.get_submodule(path)
            if not experts.is_fused_experts(fused):
                raise Irreproducible(f"The reference loader cannot quantize the inputs of {path}.")
            names = (f"{path}.{projection}" for projection in experts.projections(fused))
            experts.quantize_inputs(fused, *(self._inputs.get(n, torch.clone) for n in names))

    def _quantize_cache(self, scheme: QuantArgs) -> None:
        """Round each attention layer's q, k and v. As in runtimes, a missing scale is 1."""
        if scheme != QuantArgs("float", 8, "tensor"):
            raise Irreproducible(
                "The reference loader cannot reproduce this KV cache's quantization scheme."
            )
        weights = self.streamed.weights
        by_layer = {
            name.rpartition(".")[0]: dict.fromkeys("qkv", torch.ones(()))
            for name, matrices in weights.modules.matrices.items()
            if matrices[0].family == "attention"
            and matrices[0].capability == "linear"
            and name in self._built
        }
        for key in weights.contents.cache_scales:
            for layer, side in sides_of(key) if "scale" in key else ():
                if (name := weights.modules.module(layer)) in by_layer:
                    by_layer[name][side] = weights.files.read(key).float().reshape(())
        self._caches = quantize_cache(self.model, by_layer)


class _InputRounding:
    """Quantizes a module's activations, with its scales on the device that they arrive on."""

    def __init__(self, scheme: Scheme, members: list[Parts], last: threading.local) -> None:
        self.is_on = True
        self._scheme, self._members, self._last = scheme, members, last
        self._by_device: dict[torch.device, Quantizer] = {}

    def __call__(self, inputs: Tensor) -> Tensor:
        if not self.is_on:
            return inputs
        if (place := inputs.device) not in self._by_device:
            members = [{part: t.to(place) for part, t in each.items()} for each in self._members]
            quantizer = input_quantizer(self._scheme, members)
            assert quantizer
            self._by_device[place] = quantizer
        return self._by_device[place](inputs)

    def before_layer(self, _: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
        """A forward pre-hook that quantizes a layer's input.

        Layers such as q, k and v share an input and a rounding, so the previous result is kept.
        """
        by, given, rounded = getattr(self._last, "call", (None, None, None))
        if rounded is None or by is not self or given is not inputs[0]:
            rounded = self(inputs[0])
            self._last.call = self, inputs[0], rounded
        return (rounded,)


def _activation_scales(weights: StoredWeights, matrix: Matrix) -> Parts:
    """Read a matrix's input scales, and none of its weights."""
    keys = weights.part_keys(matrix)
    # Native FP8 checkpoints have a second name for the input scale.
    named = {"input_scale" if part == "activation_scale" else part: keys[part] for part in keys}
    return {
        part: weights.files.read(key)
        for part, key in named.items()
        if part.startswith(_ACTIVATION_PARTS)
    }
