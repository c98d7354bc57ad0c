"""Count the calibration tokens that reach each routed expert, and warn of starved experts."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from quantfront.core.base import Finding, warning
from quantfront_worker.engine.model.experts import is_fused_experts

_STARVED_UNDER = 32  # tokens


@contextmanager
def counting_tokens(block: nn.Module, prefix: str) -> Iterator[dict[str, Tensor]]:
    """Yield how many tokens each expert has got, by the name of each of a block's fused experts."""

    def count(counts: Tensor, _: nn.Module, args: tuple[Tensor, ...]) -> None:
        counts += args[1].flatten().cpu().bincount(minlength=len(counts))

    found: dict[str, Tensor] = {}
    with ExitStack() as hooks:
        for name, module in block.named_modules(prefix=prefix):
            if is_fused_experts(module):
                found[name] = torch.zeros(len(module.down_proj), dtype=torch.long, device="cpu")
                hooks.enter_context(module.register_forward_pre_hook(partial(count, found[name])))
        yield found


def starved_experts(counts: Mapping[str, list[int]]) -> Finding | None:
    """A warning if any expert got too few tokens."""
    every = [count for each in counts.values() for count in each]
    if not (starved := [count for count in every if count < _STARVED_UNDER]):
        return None
    found = warning(
        "starved-experts",
        f"{len(starved):,} of {len(every):,} routed experts got fewer than {_STARVED_UNDER} "
        f"calibration tokens, and {starved.count(0):,} got none. They may be quantized badly "
        "for text that the benchmarks do not cover.",
        "Raise calibration.samples, or add more kinds of text to calibration.data.",
    )
    names = [name for name, each in counts.items() if min(each) < _STARVED_UNDER]
    return found.model_copy(update={"modules": tuple(names)})
