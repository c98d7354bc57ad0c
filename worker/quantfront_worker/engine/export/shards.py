"""Write a checkpoint's safetensors shards as its tensors come, without holding them all."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

# A shard is written once it has this many bytes. So a large model gets one for each block.
_SHARD_BYTES = 2**25


class ShardWriter:
    """Writes `PREFIX-00001.safetensors`, and so on, to `folder`."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._folder, self._prefix = folder, prefix
        self._waiting: dict[str, Tensor] = {}
        self._written: list[Path] = []

    def add(self, tensors: Mapping[str, Tensor]) -> None:
        """Add tensors that go into one shard together."""
        self._waiting |= {key: tensor.contiguous() for key, tensor in tensors.items()}
        if sum(tensor.nbytes for tensor in self._waiting.values()) >= _SHARD_BYTES:
            self._write()

    def finish(self) -> list[Path]:
        """Write the last shard, and return all."""
        if self._waiting:
            self._write()
        return self._written

    def _write(self) -> None:
        number = len(self._written) + 1
        self._written.append(self._folder / f"{self._prefix}-{number:05}.safetensors")
        save_file(self._waiting, self._written[-1], {"format": "pt"})
        self._waiting = {}


def give_usual_names(shards: list[Path]) -> None:
    """Rename a model's shards as transformers names them, now that their number is known."""
    for number, path in enumerate(shards, 1):
        suffix = f"-{number:05}-of-{len(shards):05}" if len(shards) > 1 else ""
        path.rename(path.with_name(f"model{suffix}.safetensors"))
