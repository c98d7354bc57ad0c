"""The files that an export copies from its source model: tokenizer, processor and licences.

Each is matched by its full name, since a folder may also hold private files with similar names.
"""

import re
from pathlib import Path

RECIPE_FILE = "quantization_recipe.yaml"  # an export adds this to the files that it copies
PROCESSOR_FILES = (
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
    "chat_template.json",
)
# Generation settings, tokenizer, chat templates and processor, as transformers names them.
SUPPORT_FILES = (
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "tokenizer.model.v[0-9]",
    "tokenizer.model.v[0-9][0-9]",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.model",
    "sentencepiece.bpe.model",
    "tiktoken.model",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
    *PROCESSOR_FILES,
)

_NOTICE_WORDS = ("licence", "license", "notice", "copying", "copyright", "use_policy", "use-policy")
_QUALIFIER = (
    r"model|code|weights|data|agreement|third[-_]?party|acceptable|prohibited"
    r"|apache|mit|bsd|deepseek|gemma|glm|llama|nvidia|qwen"
)
_NOTICE = re.compile(
    rf"(({_QUALIFIER})[-_])?({'|'.join(_NOTICE_WORDS)})s?([-_.]({_QUALIFIER})([-_]?\d(\.\d)?)?)?"
    r"(\.(txt|md|rst|pdf|html))?",
    re.IGNORECASE,
)
# Download patterns for the hub, whose globs are case-sensitive. They match every licence file.
NOTICE_GLOBS = tuple(
    f"*{''.join(f'[{c}{c.upper()}]' if c.isalpha() else c for c in word)}*"
    for word in _NOTICE_WORDS
)


def carried_files(folder: Path) -> list[str]:
    """Return the relative paths of a model's tokenizer, processor and licence files."""
    return [name for name in carried_names(folder) if (folder / name).is_file()]


def carried_names(folder: Path) -> list[str]:
    """List a model's tokenizer, processor and licence files, including broken links."""
    entries = [*folder.iterdir(), *folder.glob("additional_chat_templates/*")]
    paths = (path.relative_to(folder) for path in entries)
    return sorted(
        path.as_posix() for path in paths if _is_support_file(path) or is_notice(str(path))
    )


def is_notice(name: str) -> bool:
    """True if a file of this name is a licence, a notice or a use policy."""
    return bool(_NOTICE.fullmatch(name))


def _is_support_file(path: Path) -> bool:
    depth = len(path.parts) - 1
    return any(path.match(pattern) for pattern in SUPPORT_FILES if pattern.count("/") == depth)
