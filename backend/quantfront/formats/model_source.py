"""Pin a hub model or a model folder, and fetch it again at that pin."""

import json
from pathlib import Path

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
    "chat_template*",
    "additional_chat_templates/*",
)
_MODEL_FILES = ("config.json", "model*.safetensors", "model.safetensors.index.json", *_COMPANIONS)


def pin_folder(folder: Path) -> ModelSource:
    if not (folder / "config.json").is_file():
        raise FormatError(f"{folder} is not a model folder: it has no config.json.")
    _check_config(folder / "config.json", str(folder))
    _check_weights(folder, str(folder))
    return ModelSource(name=str(folder), revision=_fingerprint(folder), local=True)


def pin_hub_model(name: str, revision: str | None) -> ModelSource:
    try:
        config = Path(hf_hub_download(name, "config.json", revision=revision))
    except (OSError, ValueError, hub_errors.EntryNotFoundError) as error:
        raise FormatError(_hub_problem(name, revision, error)) from error
    _check_config(config, name)
    return ModelSource(name=name, revision=config.parent.name, local=False)


def fetch(source: ModelSource, *, config_only: bool = False) -> Path:
    """The folder that holds the model as it was pinned."""
    if source.local:
        folder = Path(source.name)
        if _fingerprint(folder) != source.revision:
            raise FormatError(f"{folder} has changed since the search began. Start a new search.")
        return folder
    patterns = ["config.json"] if config_only else list(_MODEL_FILES)
    try:
        folder = Path(
            snapshot_download(source.name, revision=source.revision, allow_patterns=patterns)
        )
    except OSError as error:
        raise FormatError(_hub_problem(source.name, source.revision, error)) from error
    if not config_only:
        _check_weights(folder, source.name)
    return folder


def companion_files(folder: Path) -> list[str]:
    return _matching(folder, _COMPANIONS)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[str]:
    paths = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _fingerprint(folder: Path) -> str:
    """Sizes and times, since hashing a large model's weights would stall a request."""
    stats = {name: (folder / name).stat() for name in _matching(folder, _MODEL_FILES)}
    return digest({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})[:40]


def _check_config(path: Path, name: str) -> None:
    try:
        config = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise FormatError(f"The config.json of {name} is not valid JSON: {error}.") from error
    if not isinstance(config, dict) or "model_type" not in config:
        raise FormatError(f"{name} is no transformers model: its config.json has no model_type.")
    declared = config.get("quantization_config") or config.get("compression_config")
    if declared or path.with_name("hf_quant_config.json").exists():
        raise FormatError(f"{name} is already quantized, so it is no baseline. Use its source.")


def _check_weights(folder: Path, name: str) -> None:
    if not any(folder.glob("model*.safetensors")):
        raise FormatError(f"{name} has no safetensors weights, and no other kind is loaded.")
    if (index := folder / "model.safetensors.index.json").exists():
        try:
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
        except (ValueError, LookupError, TypeError, AttributeError) as error:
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
    return (
        f"The model '{name}' is not a folder here and could not be fetched from the hub. "
        "Check its spelling, the network and, for a private model, HF_TOKEN."
    )
