"""Check that a checkpoint keeps its source model's config, tokenizer and other settings.

The chat template and any multimodal processor are checked too. The loaded settings are compared,
not the files' bytes, since other tools write the same settings differently.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import GenerationConfig

from quantfront.core.base import Finding
from quantfront.core.evaluation import smoke
from quantfront.interop.checkpoints.carried_files import PROCESSOR_FILES
from quantfront.interop.data.text import built_in_passages
from quantfront.interop.errors import FormatError
from quantfront_worker.engine.model.loading import read_config, without_quantization
from quantfront_worker.engine.model.processors import processor_settings, processor_template
from quantfront_worker.engine.model.tokenizer import load_tokenizer, special_tokens

# These settings do not change what the model computes.
_INCIDENTAL = {
    "_from_model_config",
    "_name_or_path",
    "architectures",
    "dtype",
    "expert_dtype",  # how a DeepSeek-V4 release stores its experts
    "output_attentions",
    "output_hidden_states",
    "pad_token_id",
    "tie_word_embeddings",
    "transformers_version",
    "use_cache",
}
_CONTEXT = ("position_embeddings", "rope", "window", "model_max_length")
_PROBE = "  Naïve café,\t12345 你好 🙂\r\n"


def generation_settings(folder: Path) -> dict[str, Any]:
    """Return a model's default generation settings that differ from transformers' own."""
    if (folder / "generation_config.json").exists():
        settings = GenerationConfig.from_pretrained(folder)
    else:
        settings = GenerationConfig.from_model_config(read_config(folder))
    return _flattened(settings.to_diff_dict())


def check_against_source(folder: Path, source: Path) -> Iterator[Finding]:
    """Yield an error for each way in which the checkpoint's settings differ from its source's."""
    configs = (without_quantization(read_config(each)) for each in (source, folder))
    before, after = (_flattened(config.to_dict()) for config in configs)
    fields = _differing(before, {key: after.get(key) for key in before})
    about_context = [field for field in fields if any(word in field for word in _CONTEXT)]
    yield from _changed("context-length", "context length", about_context)
    yield from _changed("architecture", "config", [f for f in fields if f not in about_context])
    settings = _differing(generation_settings(source), generation_settings(folder))
    yield from _changed("generation-settings", "generation settings", settings)
    yield from _changed("processor", "processor", _processor_differences(source, folder))
    try:
        theirs, ours = load_tokenizer(source), load_tokenizer(folder)
    except FormatError:
        yield from _changed(
            "tokenizer", "tokenizer", ["the files are missing, or cannot be loaded"]
        )
        return
    yield from _changed(
        "tokenizer",
        "tokenizer",
        _differing(_tokenizer_behaviour(theirs), _tokenizer_behaviour(ours)),
    )
    if theirs.chat_template != ours.chat_template:
        how = "the text differs" if ours.chat_template else "the checkpoint has none"
        yield from _changed("chat-template", "chat template", [how])


def _changed(code: str, what: str, differences: list[str]) -> Iterator[Finding]:
    if differences:
        yield Finding(
            code=code,
            message=f"The checkpoint differs from the source model in its {what}: "
            f"{', '.join(differences):.400}.",
            fix="Copy the source model's files into the checkpoint, or add the checkpoint to a "
            "search of the model that it was made from.",
        )


def _processor_differences(source: Path, folder: Path) -> list[str]:
    """List how the checkpoint's image, video or audio processor differs from the source model's.

    A runtime cannot start a multimodal model without its processor.
    """
    expected = [name for name in PROCESSOR_FILES if (source / name).is_file()]
    if expected and not any((folder / name).is_file() for name in PROCESSOR_FILES):
        return [f"{name} is missing" for name in expected]
    try:
        ours, template = processor_settings(folder), processor_template(folder)
    except FormatError as error:
        return [str(error).removesuffix(".")]
    differences = []
    for file, theirs in processor_settings(source).items():
        if theirs and not ours[file]:
            differences.append(f"{file} is missing or empty")
        else:  # extra keys are fine, since newer versions of transformers save more defaults
            differences += _differing(theirs, {key: ours[file].get(key) for key in theirs})
    if "chat_template.json" in expected and processor_template(source) != template:
        differences.append("the chat template of chat_template.json is missing or differs")
    return differences


def _tokenizer_behaviour(tokenizer: Any) -> dict[str, Any]:
    texts = [*smoke.PROMPTS, _PROBE, *built_in_passages("python-docs")[:8]]
    return {
        # A calibration script can leave truncation switched on in the saved tokenizer.
        "truncation": tokenizer.init_kwargs.get("max_length"),
        "vocabulary": tokenizer.get_vocab(),
        "special tokens": special_tokens(tokenizer),
        "model_max_length": tokenizer.model_max_length,
        "the tokens of sample texts": tokenizer(texts).input_ids,
    }


def _flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and key.endswith("_config"):
            flat |= _flattened(value, f"{prefix}{key}.")
        elif key not in _INCIDENTAL:
            flat[prefix + key] = value
    return flat


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """Return the keys whose values differ, each with both values if those are short."""
    fields = []
    for key in dict.fromkeys([*before, *after]):
        if (old := before.get(key)) != (new := after.get(key)):
            values = f" ({new}, not {old})"
            fields.append(key + values if len(values) < 60 else key)
    return fields
