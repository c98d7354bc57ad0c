"""Numbers in tables, workbooks, and small files that could cost much to read."""

import zipfile

import pytest
from openpyxl import Workbook
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from quantfront.interop.data import workbook as workbooks
from quantfront.interop.data.questions import read_question_file
from quantfront.interop.errors import FormatError
from quantfront.interop.results.benchmark_scores import choose_run, readings_of
from quantfront.interop.results.discovery import read_runs
from quantfront.interop.spec_file import read_spec
from tests.support.limits import run_capped


def last_row(tmp_path, text):
    (path := tmp_path / "scores.csv").write_text(text, "utf-8")
    return choose_run(read_runs([path])[-1:], None, "candidate")


def workbook(path, rows, formats=(), **more_sheets):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in dict(formats).items():
        book.active[cell].number_format = number_format
    for name, others in more_sheets.items():
        sheet = book.create_sheet(name)
        for row in others:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("text", "figure"),
    [
        ('model,mmlu,active_gb\na,68.2%,"1,010"', 1010),
        ('model,mmlu,active_gb\na,68%,"1,342.5"\nb,68%,"1,010"', 1010),
        ("model,mmlu,active_gb\na,68%,1.010", 1.01),
        ("model,mmlu,active_gb\na,68%,1\u202f010 GB", 1010),
        ("model;mmlu;active_gb\na;68,2%;1,010", 1.01),
        ("model;mmlu;active_gb\na;68%;8,5\nb;68%;1.010", 1010),
        ("model;mmlu;active_gb\na;68%;1.010,5", 1010.5),
        ("model;mmlu;active_gb\na;68%;0,125", 0.125),
    ],
)
def test_a_figure_is_read_as_the_table_writes_its_numbers(tmp_path, text, figure):
    assert last_row(tmp_path, text).figures == {"active_gb": figure}


@pytest.mark.parametrize(
    "text",
    [
        'model,mmlu,active_gb\na,68%,671\nb,68%,"1,010"',
        "model;mmlu;active_gb\na;68%;1.010",
        "model;mmlu;active_gb\na;68,2%;1.010",
    ],
)
def test_a_figure_that_could_be_two_numbers_is_refused(tmp_path, text):
    with pytest.raises(FormatError, match=r"under active_gb, 1.010 could be 1010 or 1\.01\."):
        last_row(tmp_path, text)


def test_a_perplexity_may_be_in_the_thousands_and_a_percentage_may_not(tmp_path):
    run = last_row(tmp_path, 'model,wikitext,mmlu\na,6.14,68%\nb,"1,010","25,125%"')
    assert [readings_of(run, name)[0].value for name in ("wikitext", "mmlu")] == [1010, 0.25125]


@pytest.mark.parametrize(
    ("value", "number_format", "score", "rounding"),
    [
        (0.682, "0.0%", 0.682, 0.0005),
        (0.68249, "0%", 0.68249, 0.000005),
        (0.005, "0.00%", 0.005, 0.00005),
        (68.2, '0.0"%"', 0.682, 0.0005),
        (68, "0.0", 0.68, 0.0005),
        ("68,2 %", "General", 0.682, 0.0005),
    ],
)
def test_a_workbooks_score_is_what_its_cell_shows(tmp_path, value, number_format, score, rounding):
    rows = [
        ["Results"],
        [],
        [None, "Model", "MMLU", "n", "active_gb"],
        [None, "a", value, 99, 1.342],
    ]
    path = workbook(tmp_path / "s.XLSX", rows, {"C4": number_format}, Notes=[["Model", "Llama"]])
    (run,) = read_runs([path])
    (reading,) = run.readings
    assert (reading.value, reading.rounding) == pytest.approx((score, rounding))
    assert (run.name, reading.n, run.figures) == ("a", 99, {"active_gb": 1.342})


def test_a_workbook_of_questions_reads_like_its_csv(tmp_path):
    (csv := tmp_path / "q.csv").write_text("question,answer\n17 * 3?,51\n0.1 + 0.2?,0.3\n")
    rows = [["question", "answer"], ["17 * 3?", 51.0], ["0.1 + 0.2?", 0.1 + 0.2]]
    path = workbook(tmp_path / "q.xlsx", rows, {"XFD1": "0.0"})
    assert read_question_file(path).questions == read_question_file(csv).questions


def test_a_workbook_that_cannot_be_read_is_refused_with_its_cause(tmp_path):
    rows = [["model", "mmlu"], ["a", 68.2]]
    with pytest.raises(FormatError, match="on each of these sheets: Sheet, March"):
        read_runs([workbook(tmp_path / "s.xlsx", rows, March=rows)])
    for name, words in (("s.xlsx", "is damaged or has a password"), ("s.xls", "Save it as .xlsx")):
        (path := tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0")
        with pytest.raises(FormatError, match=words):
            read_runs([path])


def with_rows(path, xml):
    """A workbook of questions, with this XML after its header row, and one long shared string."""
    plain = workbook(path.with_stem("plain"), [["question", "answer"]])
    strings = f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>{"x" * 30_000}</t></si></sst>'
    listed = f'<Override PartName="/strings.xml" ContentType="{SHARED_STRINGS}"/><Override'
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        out.writestr("strings.xml", strings)
        for name in source.namelist():
            content = source.read(name).replace(b"<Override", listed.encode(), 1)
            out.writestr(name, content.replace(b"</sheetData>", xml + b"</sheetData>"))
    return path


def read_each(paths):
    """How many questions or runs each file gives, or why it is refused."""
    found = []
    for path in paths:
        try:
            found.append(
                len(
                    read_runs([path])
                    if "scores" in path.name
                    else read_question_file(path).questions
                )
            )
        except FormatError as error:
            found.append(str(error))
    return found


def read_with_lower_limits(paths):
    """Counting up to the real limits on rows and cells takes seconds."""
    workbooks._MOST_ROWS, workbooks._MOST_CELLS = 200_000, 1_000_000
    return read_each(paths)


def test_a_workbook_that_expands_hugely_is_refused(tmp_path):
    expansions = {
        "when unpacked": b" " * 60_000_000,
        "XML elements": b"<row>" + b"<c/>" * 5_000_000 + b"</row>",
        "200,000 rows": b'<row r="999999999999"/>',
        "1,000,000 cells": b'<row><c r="XFD1"/></row>' * 1000,
        "20,000,000 characters": b'<row><c t="s"><v>0</v></c></row>' * 1000,
    }
    paths = [with_rows(tmp_path / f"{i}.xlsx", xml) for i, xml in enumerate(expansions.values())]
    for limit, message in zip(expansions, run_capped(read_with_lower_limits, paths), strict=True):
        assert "over a workbook's limit" in message and limit in message


def test_a_wide_table_costs_only_what_it_holds(tmp_path):
    def names(count):
        return ",".join(f"task{i}" for i in range(count))

    rows = "".join(f"q{i},{i}\n" for i in range(6000))
    texts = {
        "empty.csv": "question,answer" + "," * 16_382 + "\n" + rows,
        "empty-scores.csv": "model,mmlu" + "," * 16_382 + "\na,50%\nb,50%\n",
        "many-scores.csv": f"model,{names(1999)}\n" + "a" + ",50%" * 1999,
        "named.csv": f"question,answer,{names(20_000)}\n{rows}",
        "sparse.csv": f"question,answer,{names(1998)}\n{rows}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert run_capped(read_each, [tmp_path / name for name in texts]) == [
        6000,
        2,
        1,
        "named.csv has 20,002 columns, over the limit of 2,000.",
        "sparse.csv is over the limit of 10,000,000 cells.",
    ]


def refusals_of(texts):
    found = []
    for text in texts:
        with pytest.raises(FormatError) as caught:
            read_spec(text, "The spec")
        found.append(str(caught.value).removeprefix("The spec is not valid YAML: "))
    return found


def test_aliases_are_limited_by_the_bytes_that_they_repeat():
    long, aliases = "x" * 50_000, ",".join(["*a"] * 12_000)
    texts = [
        f"a: &a {long}\nb: [{aliases}]",
        f"a: &a {{? {long} : 1}}\nb: [{aliases}]",
        f"a: &a [{aliases}, {long}]",
    ]
    assert run_capped(refusals_of, texts) == [
        *["its aliases repeat too much: over 1,000,000 bytes."] * 2,
        "an alias lies inside the value that it names.",
    ]
    assert read_spec("a: &a {x: 1}\nb: {<<: *a}", "The spec") == {"a": {"x": 1}, "b": {"x": 1}}


def test_a_formula_without_a_saved_value_is_refused_where_it_is_used(tmp_path):
    rows = [["model", "mmlu", "gsm8k"], ["fp8", 68, "=1000/1319*100"]]
    (run,) = read_runs([workbook(tmp_path / "scores.xlsx", rows)])
    assert readings_of(run, "mmlu")[0].value == 0.68
    with pytest.raises(FormatError, match="under gsm8k, has a formula with no saved value"):
        readings_of(run, "gsm8k")
    rows = [["question", "A", "B", "C", "answer"], ["1 + 1?", 1, 2, "=1+2", "B"]]
    with pytest.raises(FormatError, match=r"Row 2 of q\.xlsx has a formula"):
        read_question_file(workbook(tmp_path / "q.xlsx", rows))


@pytest.mark.parametrize(
    "text",
    ["model\tmmlu\tactive_gb\na\t68%\t1.010", "model,mmlu,active_gb\na,68%,671\nb,68%,1.010"],
)
def test_a_point_that_may_group_thousands_is_refused(tmp_path, text):
    with pytest.raises(FormatError, match=r"could be 1010 or 1\.01"):
        last_row(tmp_path, text)
