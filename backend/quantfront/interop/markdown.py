"""Escape users' text so that Markdown shows it literally."""

import re
from collections.abc import Iterable, Sequence

# What CommonMark, or GitHub's extensions to it, would read as markup.
_MARKUP = re.compile(
    r"""
      \\(?![^\W_]|[ ])                # a backslash, unless a letter, digit or space follows
    | (?<![ ])\* | \*(?![ ])          # emphasis, unless it has a space on both sides
    | (?<![^\W_])_ | _(?![^\W_])      # the same, but never within a word
    | \](?=[(\[:]) | \[(?=\^)         # links, images, their definitions, and footnotes
    | <(?![ ])                        # HTML and autolinks
    | &(?=\#?\w+;)                    # entities
    | :(?=//) | (?<=www)\. | @(?=\w)  # bare addresses and mentions
    | ^[>\[] | ^[-+](?=[ ]|$) | ^-(?=[- ]+$)  # quotes, tick boxes, lists and rules
    | (?<![^ ])\#(?=\#*$) | ^\#(?=\#*[ ])     # the end and the start of a heading
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_IN_PAIRS = "`~$"  # code, strikethrough and maths, which are markup only when they occur twice


def escape(text: str) -> str:
    """Put `text` on one line, and escape only the characters that Markdown would read as markup."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    for sign in _IN_PAIRS:
        if escaped.count(sign) > 1:
            escaped = escaped.replace(sign, f"\\{sign}")
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def escape_cell(text: str) -> str:
    """Escape `text` for a cell of a Markdown table."""
    return escape(text).replace("|", "\\|")


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table with every cell escaped, or "None." if it has no rows."""
    lines = [" | ".join(escape_cell(str(cell or "–")) for cell in row) for row in (head, *rows)]
    lines.insert(1, " | ".join(["---"] * len(head)))
    return "\n".join(f"| {line} |" for line in lines) if lines[2:] else "None."


def bullets(lines: Iterable[str]) -> str:
    """Return a list with every line escaped."""
    return "\n".join(f"- {escape(line)}" for line in lines)
