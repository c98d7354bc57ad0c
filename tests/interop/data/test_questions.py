import json

import pytest

from quantfront.interop.data.questions import read_question_file
from quantfront.interop.errors import FormatError
from tests.support.needs import shared_file

CLEAN = 'question,A,B,C,answer\nSky?,red,blue,green,B\n"Grass, in May?",red,blue,green,C\n'


def read(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(text.encode())
    return read_question_file(path).questions


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


COLOURS = ["red", "blue", "green"]
BOTH = (("Sky?", 1), ("Grass, in May?", 2))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "q.csv",
            "\ufeffMy quiz;;\r\n\r\nQUESTION;Options;Correct answer\r\n"
            "Grass, in May?;red | blue | green;Green\r\n;;\r\nSky?;red|blue|green;blue\r\n",
        ),
        (
            "q.tsv",
            "Prompt\tChoice 1\tChoice 2\tChoice 3\tChoice 4\tAnswer\nSky?\tred\tblue\tgreen\t\t2\n"
            "Grass, in May?\tred\tblue\tgreen\t\t3\n",
        ),
        ("q.csv", CLEAN + "Sky?,red,blue,green,(b)\n"),
        ("q.jsonl", lines(*({"query": q, "choices": COLOURS, "gold": i} for q, i in BOTH))),
        (
            "q.JSONL",
            lines(
                *(
                    {
                        "question": q,
                        "choices": {"text": COLOURS, "label": list("123")},
                        "answerKey": str(i + 1),
                    }
                    for q, i in BOTH
                )
            ),
        ),
    ],
)
def test_questions_as_people_save_them(tmp_path, name, text):
    clean = read(tmp_path, "clean.csv", CLEAN)
    assert sorted((each["question"], each["gold"]) for each in clean) == sorted(BOTH)
    assert read(tmp_path, name, text) == clean


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (
            "q.csv",
            CLEAN.replace(",B\n", ",1\n").replace(",C\n", ",2\n"),
            "numbers from 0 or numbers from 1",
        ),
        ("q.csv", CLEAN.replace(",C\n", ",D\n"), "Row 3 of q.csv has the answer 'D'"),
        ("q.csv", CLEAN.replace(",C\n", ",\n"), "Row 3 of q.csv has no `answer`"),
        ("q.csv", CLEAN.replace("red,blue,green,B", "red,,green,A"), "none of them empty"),
        ("q.csv", CLEAN.replace('May?"', "May?"), "quote"),
        ("q.csv", CLEAN.replace("A,B,C", "x1,x2,x3"), "letters, but it has no choices"),
        ("q.csv", "question,A,B,C,label\n1+1,1,2,3,2\n", "could be the choice's text or"),
        ("q.jsonl", '{"question": "a", "answer": NaN}', "has no `answer`"),
        ("q.csv", "title,body\na,b\n", "no header row"),
        (
            "q.jsonl",
            lines(
                {"question": "a", "answer": "b"},
                {"question": "c", "answer": "d", "choices": ["d", "e"]},
            ),
            "Line 2 of q.jsonl has choices",
        ),
        ("q.jsonl", "[1]\n", "not an object"),
    ],
)
def test_unclear_questions_are_refused_with_their_place(tmp_path, name, text, words):
    with pytest.raises(FormatError, match=words):
        read(tmp_path, name, text)


def test_public_question_files():
    arc, gsm8k = (
        read_question_file(shared_file(f"benchmarks/{n}_test.jsonl")).questions
        for n in ("arc_easy", "gsm8k")
    )
    mask = next(each for each in arc if "mold spores" in each["question"])
    assert (len(arc) > 2370, mask["choices"][mask["gold"]]) == (True, "breathing mask")
    ducks = next(each for each in gsm8k if "ducks lay 16 eggs" in each["question"])
    assert (len(gsm8k), ducks["choices"], ducks["answers"]) == (1319, [], ["18"])
    assert ducks["solution"].endswith("market.\n#### 18")


def test_a_passage_is_asked_with_its_question_and_lists_are_read_as_pandas_writes_them(tmp_path):
    text = "context,question,answers\nAnn is 9.,How old?,\"['9', 'nine']\"\n,Simplify.,|x| + 1\n"
    found = {each["question"]: each["answers"] for each in read(tmp_path, "q.csv", text)}
    assert found == {"Ann is 9.\n\nHow old?": ["9", "nine"], "Simplify.": ["|x| + 1"]}


def test_wrong_answers_become_choices_in_an_order_that_the_question_seeds(tmp_path):
    header = "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
    text = header + "".join(f"Double {i}?,{2 * i},-1,-2,-3\n" for i in range(40))
    found = read(tmp_path, "q.csv", text)
    for each in found:
        right = str(2 * int(each["question"][7:-1]))
        assert (each["choices"][each["gold"]], set(each["choices"])) == (
            right,
            {right, "-1", "-2", "-3"},
        )
    assert (len(found), {each["gold"] for each in found}) == (40, {0, 1, 2, 3})
    for wrong in (
        {"distractor3": "-1", "distractor1": "-3", "distractor2": "-2"},
        {"incorrect_answers": ["-2", "-1", "-3", "-3"]},
        {"Wrong answers": "-1; -2; -3"},
    ):
        rows = ({"question": f"Double {i}?", "correct_answer": 2 * i} | wrong for i in range(40))
        assert read(tmp_path, "q.jsonl", lines(*rows)) == found


def test_columns_that_are_not_used_are_named(tmp_path):
    (path := tmp_path / "q.csv").write_text(
        "question,A,B,D,answer,Subject,,\nSky?,red,blue,grey,B,art,,7\n"
    )
    (finding,) = read_question_file(path).findings
    assert (
        finding.message == "These columns of q.csv are not used: d, subject, column_8_no_heading."
    )
    path.write_text(CLEAN)
    assert read_question_file(path).findings == ()


@pytest.mark.parametrize(
    "text",
    [
        "Question,Best Answer,Incorrect Answers\nSky?,blue,red; green\n",
        "question,correct option,bad option 1,bad option 2\nSky?,blue,red,green\n",
    ],
)
def test_other_names_for_right_and_wrong_answers(tmp_path, text):
    (path := tmp_path / "q.csv").write_text(text)
    (question,) = read_question_file(path).questions
    assert sorted(question["choices"]) == ["blue", "green", "red"]
    assert question["choices"][question["gold"]] == "blue"


@pytest.mark.parametrize("bad", ["Which?,x,y,", "Which?,x,y,E"])
def test_one_error_names_several_bad_rows(tmp_path, bad):
    good = "Which?,x,y,A"
    (path := tmp_path / "q.csv").write_text(
        "\n".join(["question,A,B,answer", good, bad, good, bad])
    )
    with pytest.raises(FormatError, match=r"Row 3 of q\.csv.*Row 5 of q\.csv"):
        read_question_file(path)
