"""A user's own questions: how lm-eval puts them to a model, and how answers are graded."""

import json

import pytest
from lm_eval.api.task import ConfigurableTask

from quantfront.interop.data.questions import read_question_file
from quantfront_worker.engine.evaluation.lm_eval.own_questions import is_right, task_config


def test_examples_show_their_working_and_only_the_result_is_expected(tmp_path):
    rows = [
        {"question": "Twice 9?", "answer": "9 + 9 = 18\n#### 18"},
        {"question": "Twice 2?", "answer": "4"},
    ]
    (path := tmp_path / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = ConfigurableTask(config=task_config("sums", read_question_file(path).questions))
    task.set_fewshot_seed(0)
    two, nine = sorted(task.eval_docs, key=lambda each: each["question"])
    assert [task.doc_to_target(each) for each in (two, nine)] == ["4", "18"]
    assert [task.fewshot_context(each, 1) for each in (two, nine)] == [
        "Question: Twice 9?\nAnswer: 9 + 9 = 18\n#### 18\n\nQuestion: Twice 2?\nAnswer:",
        "Question: Twice 2?\nAnswer: 4\n\nQuestion: Twice 9?\nAnswer:",
    ]


@pytest.mark.parametrize(
    ("output", "answer", "right"),
    [
        (" 3 + 4 = 7, so she has $1,200.00.", "Sum them.\n#### 1200", True),
        ("#### 18\nCheck: 2 + 2", "18", True),
        ("It is 18, or 19.", "18", False),
        ("12-5", "-5", False),
        (" Paris.\nIt is large.", "paris", True),
        (" Not Paris", "Paris", False),
        ("", "?", False),
        (" C", "C++", False),
    ],
)
def test_own_answers_are_graded(output, answer, right):
    assert is_right(output, answer) == right
