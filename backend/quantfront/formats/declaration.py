"""What an export declares about itself, in either dialect."""

import json
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from quantfront.core.number_formats import FORMATS, NVFP4_BLOCK, Dialect, FormatName, KvCache

_BY_ALGO = {number_format.modelopt_algo: name for name, number_format in FORMATS.items()}
_ELEMENTS = {"e4m3": ("float", 8), "e2m1": ("float", 4), "int4": ("int", 4), "int8": ("int", 8)}
_STRATEGIES = {"tensor": "tensor", "channel": "channel", "block": "tensor_group", "group": "group"}
_PACKINGS = {
    "e4m3": "float-quantized",
    "e2m1": "nvfp4-pack-quantized",
    "int4": "pack-quantized",
    "int8": "int-quantized",
}


@dataclass(frozen=True)
class Declaration:
    dialect: Dialect
    default: FormatName | None = "bf16"  # None where it names a format that is not known here
    layers: dict[str, FormatName | None] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)
    kv_cache: KvCache = "bf16"

    @cached_property
    def _exclusions(self) -> tuple[set[str], list[str]]:
        """A large MoE lists tens of thousands, which must not each be tried as a glob."""
        return set(self.excluded), [each for each in self.excluded if set(each) & set("*?[")]

    def format_of(self, module: str) -> FormatName | None:
        """An expert may be listed under the name of its stack."""
        parts = module.split(".")
        names = [module, ".".join(parts[:-2])] if parts[-3:-2] == ["experts"] else [module]
        exact, globs = self._exclusions
        if any(name in exact or any(fnmatchcase(name, glob) for glob in globs) for name in names):
            return "bf16"
        return next((self.layers[name] for name in names if name in self.layers), self.default)


def read_declaration(folder: Path) -> Declaration:
    config = json.loads((folder / "config.json").read_bytes()).get("quantization_config", {})
    kv_cache: KvCache = "fp8" if config.get("kv_cache_scheme") else "bf16"
    if config.get("quant_method") == "compressed-tensors":
        groups = config["config_groups"].values()
        layers = {target: _format_of(group) for group in groups for target in group["targets"]}
        default, ignored = layers.get("Linear", "bf16"), config.get("ignore") or []
        return Declaration("compressed-tensors", default, layers, ignored, kv_cache)
    algo = config.get("quant_algo")
    listed = config.get("quantized_layers", {})
    return Declaration(
        "modelopt",
        "bf16" if algo == "MIXED_PRECISION" else _BY_ALGO.get(algo),
        {name: _BY_ALGO.get(layer["quant_algo"]) for name, layer in listed.items()},
        config.get("ignore", []),
        kv_cache,
    )


def compressed_tensors_scheme(name: FormatName, group_size: int | None) -> dict[str, Any]:
    number_format = FORMATS[name]
    assert number_format.weights and number_format.scales
    kind, bits = _ELEMENTS[number_format.weights]
    element = {"type": kind, "num_bits": bits, "symmetric": True}
    size = {"block": NVFP4_BLOCK, "group": group_size}.get(number_format.scales)
    weights = element | {"strategy": _STRATEGIES[number_format.scales], "group_size": size}
    inputs = None
    if number_format.inputs == "token":
        inputs = element | {"strategy": "token", "dynamic": True}
    elif number_format.inputs:
        inputs = weights | {"dynamic": "local" if size else False}
    packing = _PACKINGS[number_format.weights]
    return {"format": packing, "weights": weights | {"dynamic": False}, "input_activations": inputs}


def _format_of(group: dict[str, Any]) -> FormatName | None:
    def agrees(ours: dict[str, Any] | None, theirs: dict[str, Any] | None) -> bool:
        return ours.items() <= theirs.items() if ours and theirs else ours == theirs

    for name in (name for name in FORMATS if name != "bf16"):
        scheme = compressed_tensors_scheme(name, group["weights"].get("group_size"))
        if all(agrees(scheme[side], group.get(side)) for side in ("weights", "input_activations")):
            return name
    return None
