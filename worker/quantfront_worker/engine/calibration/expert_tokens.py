"""Count the calibration tokens that reach each routed expert, and warn of starved experts."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from quantfront.core.base import Finding, warning
from quantfront.core.jobs.cache_keys import PartKeys
from quantfront.store.artifacts.cache import CacheEntry
from quantfront.store.artifacts.store import Artifacts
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


class ExpertTokens:
    """Watches the quantized experts of a model, and the copies of them that a build calibrates.

    The counts are cached, so that a build which reuses blocks has theirs too.
    """

    def __init__(
        self,
        model: nn.Module,
        quantized: Collection[str],
        tokens: int,
        keys: PartKeys,
        artifacts: Artifacts,
    ) -> None:
        self._entries: dict[str, CacheEntry] = {}
        parents = {name.rpartition(".")[0] for name in quantized}
        for name, module in model.named_modules():
            if tokens and name in parents and is_fused_experts(module):
                self._entries[name] = entry = artifacts.amax_cache(keys.ranges(f"{name} tokens"))
                if not entry.read():
                    _count_first_pass(module, tokens, entry)

    def finding(self) -> Finding | None:
        """A warning if any expert got too few tokens."""
        counts = {name: json.loads(each.read() or "[]") for name, each in self._entries.items()}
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
        names = [name for name, each in counts.items() if each and min(each) < _STARVED_UNDER]
        return found.model_copy(update={"modules": tuple(names)})


def _count_first_pass(fused: Any, tokens: int, entry: CacheEntry) -> None:
    """Store each expert's count once `tokens` tokens have been routed. Later passes repeat them."""
    counts, seen = torch.zeros(len(fused.down_proj), dtype=torch.long, device="cpu"), 0

    # A deep copy of the module shares a function, and so this state.
    def count(_: nn.Module, args: tuple[torch.Tensor, ...]) -> None:
        nonlocal seen
        if seen >= tokens:
            return
        choices = args[1]
        counts.add_(choices.flatten().cpu().bincount(minlength=len(counts)))
        seen += len(choices)
        if seen >= tokens:
            entry.write(json.dumps(counts.tolist()))

    fused.register_forward_pre_hook(count)
