"""Text as tokens."""

from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from quantfront.core.recipe import Calibration
from quantfront.formats.errors import FormatError
from quantfront_worker.engine.models import device, read_config


def load_tokenizer(folder: Path) -> Any:
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise FormatError(f"The tokenizer in {folder} is missing or cannot be loaded.") from error
    # Without its files, transformers can return a tokenizer that knows no words.
    if not tokenizer("some words", add_special_tokens=False).input_ids:
        raise FormatError(f"The tokenizer in {folder} has no vocabulary.")
    return tokenizer


def context_length(config: Any, wanted: int) -> int:
    return min(wanted, getattr(config, "max_position_embeddings", None) or wanted)


def calibration_batches(
    folder: Path, passages: list[str], calibration: Calibration, batch_tokens: int
) -> list[torch.Tensor]:
    """Samples of equal length, so that no padding is measured. Short text gives fewer of them."""
    tokenizer = load_tokenizer(folder)
    length = context_length(read_config(folder), calibration.length)
    stream = chain.from_iterable(tokenizer(f"{passage}\n\n").input_ids for passage in passages)
    tokens = torch.tensor(list(islice(stream, calibration.samples * length)), device=device())
    length = min(length, len(tokens))
    samples = tokens[: len(tokens) // length * length].view(-1, length)
    return list(samples.split(max(batch_tokens // length, 1)))
