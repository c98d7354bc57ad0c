"""An FP8 KV cache in the reference loader: keys and values are rounded as they are stored."""

from typing import Any

import torch
from torch import Tensor, nn

from quantfront.formats.errors import Irreproducible
from quantfront_worker.engine.models import Model
from quantfront_worker.engine.numerics import fake_quantize_fp8


class _RoundingCache:
    """Stands in front of the real cache, if there is one."""

    def __init__(self, cache: Any, scales: dict[str, Tensor], used: set[int]) -> None:
        self._cache, self._scales, self._used = cache, scales, used

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> Any:
        self._used.add(id(self._scales))
        keys = fake_quantize_fp8(keys, self._scales["k"].to(keys.device)).to(keys.dtype)
        values = fake_quantize_fp8(values, self._scales["v"].to(values.device)).to(values.dtype)
        if self._cache is None:
            return keys, values
        return self._cache.update(keys, values, *args, **kwargs)


def quantize_cache(model: Model, scales: dict[str, dict[str, Tensor]]) -> None:
    used: set[int] = set()
    by_layer = {model.get_submodule(name): layer for name, layer in scales.items()}

    def stand_in(layer: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        cache = _RoundingCache(kwargs.get("past_key_values"), by_layer[layer], used)
        return args, kwargs | {"past_key_values": cache}

    for layer in by_layer:
        layer.register_forward_pre_hook(stand_in, with_kwargs=True)
    with torch.no_grad():
        model(torch.zeros(1, 2, dtype=torch.long, device=model.device), use_cache=False)
    # Scoring a cache that is not really rounded would pass a recipe that was never tested.
    if len(used) != len(by_layer):
        raise Irreproducible("The reference loader cannot reproduce this model's FP8 KV cache.")
