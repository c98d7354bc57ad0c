"""A scripted worker whose checkpoints have several files, and helpers to look at copies of them."""

import random
import uuid
from pathlib import Path

from quantfront.core.jobs import messages
from quantfront.store.checkpoint_files import describe_files, files_in
from tests.support.scripted import Scripted

SHARD = "model-00001.safetensors"
SHARD_BYTES = 250_000


class Sharded(Scripted):
    def _checkpoint(self, bits, artifacts):
        folder = artifacts.root / uuid.uuid4().hex
        (folder / "additional_chat_templates").mkdir(parents=True)
        (folder / "additional_chat_templates/tool use.jinja").write_text("{{ tools }}")
        (folder / "config.json").write_text('{"model_type": "llama", "quantized": true}')
        (folder / "model.safetensors").write_text(str(bits))
        (folder / SHARD).write_bytes(random.Random(bits).randbytes(SHARD_BYTES))
        (folder / "merges.txt").touch()
        checkpoint = messages.Checkpoint(
            folder=folder.name, files=describe_files(folder), findings=(), calibration_tokens=256
        )
        artifacts.keep_checkpoint(folder, checkpoint)
        return checkpoint


def contents(folder):
    return {name: path.read_bytes() for name, path in files_in(Path(folder)).items()}


def change_a_byte(path, at=1000):
    content = bytearray(Path(path).read_bytes())
    content[at] ^= 1
    Path(path).write_bytes(content)
