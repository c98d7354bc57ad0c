"""Pin a hub model or a model folder, and fetch it again at that pin."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download, snapshot_download

from quantfront.core.base import digest
from quantfront.core.spec import ModelSource
from quantfront.formats.errors import FormatError
from quantfront.formats.text import read_text

# Tokenizer, chat template and generation settings, which an export must carry unchanged.
_COMPANIONS = (
    "generation_config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "*.tiktoken",
    "*processor_config.json",
    "chat_template*",
    "additional_chat_templates/*",
)
QUANTIZATION_KEYS = ("quantization_config", "compression_config")
_MOST_BLOCKS = 1024
MAX_CONFIG_BYTES = 5_000_000
MAX_INDEX_BYTES = 100_000_000
_MODEL_FILES = ("config.json", "model*.safetensors", "model.safetensors.index.json", *_COMPANIONS)


def pin_folder(folder: Path) -> ModelSource:
    if not (folder / "config.json").is_file():
        raise FormatError(f"{folder} is not a model folder: it has no config.json.")
    _check_unquantized(folder / "config.json", str(folder))
    _check_weights(folder, str(folder))
    return ModelSource(name=str(folder), revision=_fingerprint(folder), local=True)


def pin_hub_model(name: str, revision: str | None) -> ModelSource:
    config = hub_config(name, revision)
    _check_unquantized(config, name)
    return ModelSource(name=name, revision=config.parent.name, local=False)


def hub_config(name: str, revision: str | None) -> Path:
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision))
    except (OSError, ValueError, hub_errors.EntryNotFoundError) as error:
        raise FormatError(_hub_problem(name, revision, error)) from error


def read_config_file(path: Path, name: str) -> dict[str, Any]:
    """A config.json. What an older ModelOpt export declares in a file beside it is added."""
    config = parse_json(path, f"The config.json of {name}")
    check_config(config, name)
    if (sidecar := path.with_name("hf_quant_config.json")).exists() and not quantized_as(config):
        declared = parse_json(sidecar, f"The hf_quant_config.json of {name}").get("quantization")
        algo = declared.get("quant_algo") if isinstance(declared, dict) else None
        config["quantization_config"] = {"quant_method": "modelopt", "quant_algo": algo}
    return config


def check_config(config: dict[str, Any], name: str) -> None:
    if not isinstance(config.get("model_type"), str):
        raise FormatError(f"{name} is no transformers model: its config.json has no model_type.")
    for part in (config, *(value for value in config.values() if isinstance(value, dict))):
        depths = [part.get(key) for key in ("num_hidden_layers", "num_layers", "n_layer", "depth")]
        if any(isinstance(depth, int) and depth > _MOST_BLOCKS for depth in depths):
            raise FormatError(f"{name} has more than the limit of {_MOST_BLOCKS:,} blocks.")


def quantized_as(config: dict[str, Any]) -> str | None:
    parts = [part for part in (config, config.get("text_config")) if isinstance(part, dict)]
    declared = next(
        (part[key] for part in parts for key in QUANTIZATION_KEYS if part.get(key)), None
    )
    if not isinstance(declared, dict):
        return "an unknown format" if declared else None
    words = [declared.get(key) for key in ("quant_method", "quant_algo", "format")]
    text = " ".join(str(word)[:40] for word in words if word) or "an unknown format"
    blocks = declared.get("weight_block_size")
    return text + (
        f" in blocks of {' × '.join(map(str, blocks[:2]))}" if isinstance(blocks, list) else ""
    )


def fetch(source: ModelSource, *, weights: bool = True) -> Path:
    """The folder that holds the model as it was pinned."""
    if source.local:
        folder = Path(source.name)
        if _fingerprint(folder) != source.revision:
            raise FormatError(f"{folder} has changed since the search began. Start a new search.")
        return folder
    patterns = list(_MODEL_FILES) if weights else ["config.json", *_COMPANIONS]
    try:
        folder = Path(
            snapshot_download(source.name, revision=source.revision, allow_patterns=patterns)
        )
    except OSError as error:
        raise FormatError(_hub_problem(source.name, source.revision, error)) from error
    if weights:
        _check_weights(folder, source.name)
    return folder


def companion_files(folder: Path) -> list[str]:
    return _matching(folder, _COMPANIONS)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[str]:
    paths = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _fingerprint(folder: Path) -> str:
    return fingerprint_files({name: folder / name for name in _matching(folder, _MODEL_FILES)})


def fingerprint_files(files: dict[str, Path]) -> str:
    """Sizes and times, since hashing a large model's weights would stall a request."""
    stats = {name: path.stat() for name, path in files.items()}
    return digest({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})[:40]


def parse_json(path: Path, what: str, max_bytes: int = MAX_CONFIG_BYTES) -> dict[str, Any]:
    text = read_text(path, max_bytes)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{what} is not valid JSON: {error}.") from error
    return content if isinstance(content, dict) else {}


def _check_unquantized(path: Path, name: str) -> None:
    if how := quantized_as(read_config_file(path, name)):
        raise FormatError(
            f"{name} is already quantized, as {how}, so it is no baseline. Use its source."
        )


def _check_weights(folder: Path, name: str) -> None:
    if not any(folder.glob("model*.safetensors")):
        raise FormatError(f"{name} has no safetensors weights, and no other kind is loaded.")
    if (index := folder / "model.safetensors.index.json").exists():
        content = parse_json(index, f"The weights' index of {name}", MAX_INDEX_BYTES)
        try:
            shards = set(content["weight_map"].values())
        except (LookupError, TypeError, AttributeError) as error:
            raise FormatError(f"The weights' index of {name} cannot be read.") from error
        if strays := shards - set(_matching(folder, ("model*.safetensors",))):
            raise FormatError(f"The index of {name} lists {strays.pop()}, which is not its shard.")


def _hub_problem(name: str, revision: str | None, error: Exception) -> str:
    match error:
        case hub_errors.HFValidationError():
            return f"'{name}' is neither a folder nor a hub id such as 'owner/model'."
        case hub_errors.GatedRepoError():
            return f"{name} is gated. Accept its terms on the hub, and set HF_TOKEN."
        case hub_errors.RevisionNotFoundError():
            return f"{name} has no revision '{revision}'."
        case hub_errors.RemoteEntryNotFoundError():
            return f"{name} is no transformers model: it has no config.json."
        case hub_errors.LocalEntryNotFoundError() if not isinstance(
            error.__cause__, hub_errors.HfHubHTTPError | hub_errors.FileMetadataError
        ):
            return (
                f"The hub cannot be reached, and {name} is not in this machine's cache. Check the "
                "network, HTTPS_PROXY and HF_HUB_OFFLINE, or give the model's folder."
            )
    return (
        f"The model '{name}' is not a folder here and could not be fetched from the hub. "
        "Check its spelling and, for a private or gated model, HF_TOKEN."
    )
