"""What each serving runtime loads: vLLM 0.33, SGLang 0.5.23 and TensorRT-LLM."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from quantfront.core.number_formats import FORMATS, Dialect, FormatName
from quantfront.core.structure import ModuleFamily

RuntimeName = Literal["vllm", "sglang", "trtllm"]
Use = tuple[ModuleFamily, FormatName]


def from_sm(sm: int) -> range:
    return range(sm, 1000)


@dataclass(frozen=True)
class Loader:
    """A runtime's support for one dialect."""

    formats: dict[FormatName, range]  # with the SM versions that run it, natively or not
    embeddings: tuple[FormatName, ...] = ()
    not_for_experts: tuple[FormatName, ...] = ()
    vision_needs_a_mix: bool = False
    mix_needs_nvfp4: bool = False

    def takes(self, use: Use, sm: int | None) -> bool:
        family, name = use
        return (
            name in self.formats
            and (sm is None or sm in self.formats[name])
            and (family != "embedding" or name in self.embeddings)
            and (family != "routed_experts" or name not in self.not_for_experts)
        )

    def takes_all(self, uses: Collection[Use], sm: int | None) -> bool:
        names = {name for _, name in uses}
        if len(names) > 1:
            fits = not self.mix_needs_nvfp4 or any(FORMATS[n].weights == "e2m1" for n in names)
        else:
            fits = not (self.vision_needs_a_mix and any(f == "vision" for f, _ in uses))
        return fits and all(self.takes(use, sm) for use in uses)


@dataclass(frozen=True)
class Runtime:
    label: str
    loaders: dict[Dialect, Loader]  # the preferred one first
    quantizes_head: bool = True

    def dialect_for(self, uses: Collection[Use], sm: int | None) -> Dialect | None:
        return next((d for d, each in self.loaders.items() if each.takes_all(uses, sm)), None)


_QUANTIZED = [name for name in FORMATS if name != "bf16"]

RUNTIMES: dict[RuntimeName, Runtime] = {
    "vllm": Runtime(
        "vLLM",
        {
            "modelopt": Loader(
                {
                    "fp8": from_sm(80),
                    "fp8-channel": from_sm(80),
                    "nvfp4": from_sm(75),
                    "w4a16-nvfp4": from_sm(75),
                },
                not_for_experts=("fp8-channel",),
                vision_needs_a_mix=True,
            ),
            "compressed-tensors": Loader(dict.fromkeys(_QUANTIZED, from_sm(75)), ("int4",)),
        },
    ),
    "sglang": Runtime(
        "SGLang",
        {
            "modelopt": Loader(
                {"fp8": from_sm(89), "nvfp4": from_sm(80), "w4a16-nvfp4": from_sm(80)},
                mix_needs_nvfp4=True,
            ),
            "compressed-tensors": Loader(
                dict.fromkeys(_QUANTIZED, from_sm(80)), not_for_experts=("int8",)
            ),
        },
    ),
    "trtllm": Runtime(
        "TensorRT-LLM",
        {
            "modelopt": Loader({"fp8": from_sm(89), "nvfp4": from_sm(100), "int4": range(80, 91)}),
            "compressed-tensors": Loader({"fp8-channel": from_sm(89), "nvfp4": from_sm(100)}),
        },
        quantizes_head=False,  # unverified
    ),
}
