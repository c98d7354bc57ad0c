"""A question's row is the number that the user's spreadsheet or editor shows beside it."""

import pytest
from openpyxl import Workbook

from quantfront.interop.data.questions import read_question_file

ROWS = {"one": 5, "two\nlines": 6, "three": 9}
CSV = '\nOur quiz\n,\nquestion,answer\none,1\n"two\nlines",2\n\n,\nthree,3\none,1\n'


def rows_of(path):
    file = read_question_file(path)
    return {each["question"]: row for each, row in zip(file.questions, file.rows, strict=True)}


@pytest.mark.parametrize(
    "content",
    [CSV.encode(), CSV.replace("\n", "\r\n").encode("utf-16"), f"sep=,\n{CSV}".encode("utf-8-sig")],
)
def test_titles_and_empty_rows_count_and_a_cell_of_two_lines_is_one_row(tmp_path, content):
    (path := tmp_path / "quiz.csv").write_bytes(content)
    assert rows_of(path) == ROWS


def test_a_workbook_counts_rows_that_it_does_not_store(tmp_path):
    sheet = (book := Workbook()).active
    sheet["B2"], sheet["B4"], sheet["C4"] = "Our quiz", "question", "answer"
    for question, row in ROWS.items():
        sheet[f"B{row}"], sheet[f"C{row}"] = question, 1
    book.save(path := tmp_path / "quiz.xlsx")
    assert rows_of(path) == ROWS


def test_moving_a_line_changes_its_number_and_not_the_questions(tmp_path):
    one, two = (f'{{"question": "{text}", "answer": "x"}}\n' for text in ("one", "two"))
    (first := tmp_path / "a.jsonl").write_text(one + two)
    (moved := tmp_path / "b.jsonl").write_text(f"\n{two}\n{one}")
    assert rows_of(moved) == {"two": 2, "one": 4}
    assert read_question_file(moved).questions == read_question_file(first).questions
