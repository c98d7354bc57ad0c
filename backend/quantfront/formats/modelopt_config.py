"""What a ModelOpt export declares about itself."""

import json
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from quantfront.core.number_formats import FORMATS, FormatName

_BY_ALGO = {number_format.modelopt_algo: name for name, number_format in FORMATS.items()}


@dataclass(frozen=True)
class Declaration:
    algo: str | None
    layers: dict[str, str]
    excluded: list[str]

    def format_of(self, module: str) -> FormatName | None:
        """None where the declared algorithm is one that Quantfront does not know."""
        if any(fnmatchcase(module, pattern) for pattern in self.excluded):
            return "bf16"
        return _BY_ALGO.get(
            self.layers.get(module) if self.algo == "MIXED_PRECISION" else self.algo
        )


def read_declaration(folder: Path) -> Declaration:
    config = json.loads((folder / "config.json").read_bytes()).get("quantization_config", {})
    layers = config.get("quantized_layers", {})
    return Declaration(
        algo=config.get("quant_algo"),
        layers={name: layer["quant_algo"] for name, layer in layers.items()},
        excluded=config.get("ignore", []),
    )
