"""Tell a reply's reasoning from its answer, by the rules of Quantfront's `ReplyReader`."""

from typing import Any


def split_reasoning(text: str, is_cut_off: bool, rules: dict[str, Any]) -> tuple[str, str]:
    """Return the reasoning and the answer. The answer is empty if the reasoning never ends.

    `rules` has the known start and end `marks`, the spec's own `end_mark` or None, and a `prompt`
    in the model's chat template, which may open or close the reasoning itself.
    """
    marks, end_mark, prompt = rules["marks"], rules["end_mark"], rules["prompt"].rstrip()
    begun = next((start for start, _ in marks if prompt.endswith(start)), text.lstrip())
    known = next((end for start, end in marks if begun.startswith(start)), None)
    for mark in (end_mark, known):
        if mark and mark in text:
            reasoning, _, answer = text.partition(mark)
            return reasoning, answer.lstrip()
    if known or (end_mark and is_cut_off and not prompt.endswith(end_mark)):
        return text, ""
    return "", text
