"""A search's result in a sentence or two."""

from quantfront.core.verdict import Assessment, describe_drop


def format_bytes(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:.{2 if unit == 'GB' else 1}f} {unit}"
    return f"{count / 1e3:.1f} kB"


def recommendation(
    name: str, active_bytes: int, assessment: Assessment, baseline: str, baseline_bytes: int
) -> str:
    limiting = assessment.limiting
    assert limiting
    text = (
        f"{name} is the cheapest passing recipe: it reads {format_bytes(active_bytes)} per token, "
        f"{1 - active_bytes / baseline_bytes:.0%} less than {baseline}. {limiting.name} limits it, "
        f"with a drop of {describe_drop(limiting)} against {limiting.limit_pp:g} pp."
    )
    if any(result.close and not result.confirmed for result in assessment.benchmarks):
        text += " It is a close call that could not be confirmed: too few passages are left."
    elif assessment.close:
        text += " It is a close call."
    unseen = [
        (result.unseen.drop_pp - result.limit_pp, result.name, result.unseen)
        for result in assessment.benchmarks
        if result.unseen
    ]
    if unseen:
        _, worst, comparison = max(unseen)
        text += f" On unseen passages alone, {worst} drops {describe_drop(comparison)}."
    return text


def signed(value: float) -> str:
    return f"{value:.2f}".replace("-", "−")
