"""Find the baseline's row in an imported table of scores, and check it against the real baseline.

The table's candidates were measured in the same way as the table's baseline row. If that row scores
differently from the baseline that they are judged against, every drop is off by the gap.
"""

import re
from collections.abc import Collection

from quantfront.core.imports.scores import ImportedScore
from quantfront.core.quantization.releases import ReleaseFormat

_UNQUANTIZED = re.compile(
    r"(?<![a-z0-9])((bf|fp|f|bfloat|float)[ _-]?(16|32)|16[ _-]?bits?|w16a16|baseline|original|orig"
    r"|(un|non|not)[ _-]?quanti[sz]ed|(full|half)[ _-]?precision|reference|ref)(?![a-z0-9])"
)
_QUANTIZED = re.compile(
    r"(fp|int|nf|uint)[ _-]?[2-8](?!\d)|(?<![a-z0-9])(w[2-8](?!\d)|i?q[2-8]|[2-8][ _-]?bit)"
    r"|kv[ _-]?[2-8]|e[45]m[23]|awq|gptq|gguf|autoround|smoothquant|mixed"
)
# What a table may call a model that was released in each format.
_RELEASE_NAMES: dict[ReleaseFormat, str] = {
    "fp8-block": r"fp[ _-]?8|w8a8|8[ _-]?bit|e4m3",
    "mxfp4": r"(?<!nv)(mx)?fp[ _-]?4|4[ _-]?bit",
    "int4": r"int[ _-]?4|w4a16|4[ _-]?bit",
}
_RELEASE = re.compile(r"(?<![a-z0-9])(release|official|native)(?![a-z0-9])")
# These denote the baseline only when they are the row's whole name.
_BASELINE_NAMES = ("base", "base model", "none", "source", "control", "stock", "vanilla")


def names_the_baseline(
    name: str, models: Collection[str], released: Collection[ReleaseFormat] = ()
) -> bool:
    """Whether a row's name denotes the model as released, as "BF16" or "original" do.

    `models` are other names of the baseline, such as org/model. `released` are its formats, if it
    is a quantized release.
    """
    plain = name.casefold().strip()
    model_names = {
        part for model in models for part in (model, model.rstrip("/").rpartition("/")[2])
    }
    if (
        _letters(plain) in {_letters(each) for each in model_names if each}
        or plain in _BASELINE_NAMES
    ):
        return True
    if "baseline" in re.findall(r"[(\[](\w+)[)\]]", plain):
        return True
    has_the_word = _UNQUANTIZED.search(plain) or (released and _RELEASE.search(plain))
    return bool(has_the_word) and not names_a_format(plain, released)


def names_a_format(name: str, released: Collection[ReleaseFormat] = ()) -> bool:
    """Whether a row's name mentions a quantized format or method, such as FP8 or AWQ.

    The formats in which the baseline was `released` do not count, as the row may be the baseline.
    """
    plain = name.casefold()
    for each in released:
        plain = re.sub(_RELEASE_NAMES[each], " ", plain)
    return bool(_QUANTIZED.search(plain))


def disagreement(row: str, score: ImportedScore, baseline: ImportedScore) -> str | None:
    """Describe how a table row's score differs from the baseline's. None if only by rounding."""
    if score.agrees_with(baseline):
        return None
    return (
        f"The table's {row} scores {shown(score)} on {baseline.task}, and the baseline's run "
        f"{shown(baseline)} by {baseline.metric.label}."
    )


def drop(before: ImportedScore, after: ImportedScore) -> float:
    """How much worse `after` is than `before`: in pp for a percentage, else in % of `before`."""
    if before.value is None or after.value is None:
        return 0
    loss = (before.value - after.value) * (1 if before.metric.higher_is_better else -1)
    return round(100 * loss / (1 if before.metric.is_percentage else abs(before.value) or 1), 10)


def could_hide_a_loss(
    row: ImportedScore, baseline: ImportedScore, lowest_pass: ImportedScore, limit: float
) -> bool:
    """Whether an imported table's `row` beats the baseline or the lowest pass by `limit` or more.

    Such a row may be the table's real baseline, and then candidates that seem to pass may fail.
    """
    return max(-drop(baseline, row), drop(row, lowest_pass)) >= limit


def shown(reading: ImportedScore) -> str:
    """Format a score for a message."""
    if reading.value is None:
        return "no finite number"
    return f"{100 * reading.value:.5g}%" if reading.metric.is_percentage else f"{reading.value:.5g}"


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
