from itertools import product

from quantfront.core.evaluation.reasoning import REASONING_MARKS, ReplyReader
from quantfront_worker.harnesses.drivers.reasoning_split import split_reasoning

PROMPTS = ("Q", "Q<think>\n", "Q<think>\n\n</think>\n\n", "Q</r>")
TEXTS = ("", "4", "So 4", " <think>So 4", "<think>3</think>\n4", "3</think>4</think>5", "3</r> 4")


def test_a_harness_grades_the_text_that_our_own_scoring_grades():
    for prompt, text, end_mark, is_cut_off in product(
        PROMPTS, TEXTS, (None, "</think>", "</r>"), (False, True)
    ):
        rules = {"marks": REASONING_MARKS, "end_mark": end_mark, "prompt": prompt}
        ours = ReplyReader(prompt, (), end_mark).read(text, is_finished=not is_cut_off)
        assert split_reasoning(text, is_cut_off, rules)[1] == ours.answer, (text, rules)
