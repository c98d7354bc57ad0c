"""Users' files as Windows, spreadsheets and web pages leave them."""

import json

import pytest

from quantfront.interop.data.documents import read_jsonl
from quantfront.interop.data.questions import read_question_file
from quantfront.interop.data.text import read_text, read_utf8
from quantfront.interop.errors import FormatError
from quantfront.interop.results.discovery import read_runs
from quantfront.interop.spec_file import read_spec, read_spec_file
from tests.support.runs import outcomes, samples_file, write_run


def scores(path):
    return [
        (run.name, each.value, each.stderr) for run in read_runs([path]) for each in run.readings
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text", "read", "expected"),
    [
        ("s.csv", "model,mmlu\nCafé,50% ± 0.4\n", scores, [("Café", 0.5, 0.004)]),
        (
            "q.tsv",
            "question\tanswer\n¿2 × 2?\t“four”\n",
            lambda path: read_question_file(path).questions,
            [{"question": "¿2 × 2?", "choices": [], "gold": 0, "answers": ["“four”"]}],
        ),
        ("s.yaml", "limit:\u00a01\nmodel: é\n", read_spec_file, {"limit": 1, "model": "é"}),
        ("d.jsonl", '{"text": "5 € – net"}\n', lambda path: read_jsonl(path, None), ["5 € – net"]),
        ("t.txt", "naïve\ncafé\n", read_text, "naïve\ncafé\n"),
    ],
)
def test_each_reader_takes_each_encoding(tmp_path, encoding, name, text, read, expected):
    (path := tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read(path) == expected


def test_samples_may_be_utf16(compare, tmp_path):
    files = write_run(tmp_path / "a", outcomes(n=40)), write_run(tmp_path / "b", outcomes(3, n=40))
    samples = samples_file(files[1])
    samples.write_text(samples.read_text(), "utf-16")
    assert compare(*files)["benchmarks"][0]["lost"] == 3


@pytest.mark.parametrize("text", ["±", "q,a\n2×2?,4\n", "½×¼÷¾ ≈ ∑∫√", "这是什么", ""])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    (path := tmp_path / "t.txt").write_bytes(text.encode())
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("café", "utf-16-le"), ("Привет мир как дела\n", "cp1251"), ("これは何ですか\n", "shift_jis")],
)
def test_other_encodings_are_refused(tmp_path, text, encoding):
    (path := tmp_path / "t.txt").write_bytes((text * 9).encode(encoding))
    with pytest.raises(FormatError, match="Save it as UTF-8"):
        read_text(path)


def test_a_checkpoints_file_must_be_utf8(tmp_path):
    (path := tmp_path / "config.json").write_text("{}", "utf-16")
    with pytest.raises(FormatError, match="is not UTF-8"):
        read_utf8(path)


def test_no_break_spaces_are_spaces_in_a_specs_structure_and_stay_in_its_values():
    text = "limit:~1~#~pp\nbenchmarks:\n~~-~name:~a\n~~~~system:~'Oui~!'\n~~-~{name:~b~c}~\n"
    assert read_spec(text.replace("~", "\u00a0"), "The spec") == {
        "limit": 1,
        "benchmarks": [{"name": "a", "system": "Oui\u00a0!"}, {"name": "b\u00a0c"}],
    }


def test_json_may_be_indented_with_tabs():
    spec = {"limit": 1, "benchmarks": ["a"]}
    assert read_spec(json.dumps(spec, indent="\t"), "The spec") == spec
