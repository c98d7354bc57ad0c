import json
from itertools import pairwise
from pathlib import Path

import httpx2
import pytest
from huggingface_hub import constants as hub_constants
from huggingface_hub import errors as hub_errors

from quantfront.interop import model_source
from quantfront.interop.data.text import BUILT_IN
from quantfront.interop.errors import FormatError
from quantfront.interop.spec_file import read_spec_file

SEARCHES = "/api/v1/searches"


@pytest.fixture
def refused(client, workspace):
    def post(body):
        response = client.post(SEARCHES, json=body)
        assert response.status_code == 422, response.text
        assert client.get(SEARCHES).json()["items"] == []
        assert list(workspace.artifacts.root.rglob("*")) == []
        return {p["field"]: p["message"] for p in response.json()["error"]["problems"]}

    return post


def test_one_answer_names_all_that_is_missing(refused):
    assert list(refused({"model": "a/b", "family": None})) == ["objective", "family", "benchmarks"]


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"limt": 2}, "limt", "Did you mean 'limit'?"),
        ({"calibration": {"sample": 2}}, "calibration.sample", "Did you mean 'samples'?"),
        ({"benchmarks": ["python-doc"]}, "benchmarks.0", "Did you mean 'python-docs'?"),
        ({"benchmarks": []}, "benchmarks", "cannot be empty"),
        ({"benchmarks": [{"name": "a", "items": 2}]}, "benchmarks.0.items", "16"),
        ({"benchmarks": ["python-docs", "Python_Docs"]}, "benchmarks", "Two benchmarks"),
        ({"benchmarks": ["/etc/notes.txt"]}, "benchmarks.0", "QUANTFRONT_ALLOWED_PATHS"),
        ({"benchmarks": ["a\0.txt"]}, "benchmarks.0.name", "control characters"),
        ({"model": "/etc"}, "model", "QUANTFRONT_ALLOWED_PATHS"),
        ({"model": "not a/hub/id"}, "model", "neither a folder nor a hub id"),
        ({"revision": "main"}, "model", "no revisions"),
        ({"family": "fp5"}, "family", "int4-awq, int8, any, or list formats"),
        ({"family": ["bf16"]}, "family", "quantized formats"),
        ({"objective": "throughput"}, None, "`gpu`"),
        ({"objective": "custom"}, None, "`cost`"),
        ({"cost": {"estimated": {"active_gb": 1}}}, None, "custom objective"),
        ({"gpu": "H1000"}, "gpu", "'H100'"),
        ({"recipes": ["nvfp5"]}, "recipes.0", "Did you mean 'nvfp4'?"),
        ({"recipes": [{"algorithm": "gptq"}]}, "recipes.0", "needs a `format`"),
        ({"recipes": [{"format": "fp8", "familes": {}}]}, "recipes.0.familes", "'families'?"),
        ({"recipes": ["/etc/recipe.yaml"]}, "recipes.0", "QUANTFRONT_ALLOWED_PATHS"),
        ({"recipes": ["general/../../x"]}, "recipes.0", "ships no recipe"),
        ({"recipes": [{"modelopt": "quantize: 3"}]}, "recipes.0", "no ModelOpt PTQ recipe"),
        ({"sweep": {"grid": {"bits": [5] * 20, "protect": 1}}}, "sweep.grid", "not both"),
        ({"sweep": {"grid": {"bits": [5] * 300}}}, "sweep.grid", "256 points"),
        ({"calibration": {"data": "hub:/etc"}}, "calibration.data.0", "hub:owner/name"),
        ({"limit": 0}, "limit", "greater than 0"),
        ({"limit": "5%"}, "limit", "The limit is in percentage points"),
        ({"limit": "0,5"}, "limit", "bare number"),
        ({"benchmarks": ["Quiz.XLS"]}, "benchmarks.0", "Save it as .xlsx"),
        ({"calibration": {"data": "chats.ods"}}, "calibration.data.0", "is a workbook"),
        ({"limit": "nan"}, "limit", "Input should be"),
    ],
)
def test_a_faulty_spec_is_explained_and_leaves_nothing(refused, spec, change, field, words):
    problems = refused(spec | change)
    assert list(problems) == [field]
    assert words in problems[field]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (hub_errors.RepositoryNotFoundError, "Check its spelling"),
        (hub_errors.GatedRepoError, "is gated"),
        (hub_errors.RemoteEntryNotFoundError, "no config.json"),
    ],
)
def test_an_unknown_model_and_benchmark_are_named_together(
    refused, spec, monkeypatch, error, words
):
    def download(*args, **kwargs):
        raise error("", response=httpx2.Response(404, request=httpx2.Request("GET", "http://x")))

    monkeypatch.setattr(model_source, "hf_hub_download", download)
    problems = refused(spec | {"model": "some/model", "benchmarks": ["mmul"]})
    assert words in problems["model"]
    assert "Did you mean 'mmlu'?" in problems["benchmarks.0"]


def test_a_hub_out_of_reach_is_not_taken_for_a_misspelling(refused, spec, monkeypatch):
    monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", True)
    assert "The hub cannot be reached" in refused(spec | {"model": "never/fetched"})["model"]


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        (
            "config.json",
            '{"model_type": "x", "quantization_config": {"a": 1}}',
            "already quantized",
        ),
        ("config.json", "{", "not valid JSON"),
        pytest.param("model.safetensors.index.json", "[" * 100_000, "not valid JSON", id="deep"),
        ("config.json", None, "no config.json"),
        ("model.safetensors", None, "no safetensors"),
    ],
)
def test_an_unusable_model_folder(refused, spec, file, content, words):
    path = Path(spec["model"], file)
    path.unlink() if content is None else path.write_text(content)
    assert words in refused(spec)["model"]


def test_a_link_does_not_lead_out_of_the_allowed_folders(refused, spec, tmp_path):
    (tmp_path / "link.txt").symlink_to(json.__file__)
    problems = refused(spec | {"benchmarks": [str(tmp_path / "link.txt")]})
    assert "QUANTFRONT_ALLOWED_PATHS" in problems["benchmarks.0"]


def test_a_second_recipe_in_a_file_is_not_dropped_unseen(refused, spec, tmp_path):
    (path := tmp_path / "two.yaml").write_text("format: fp8\n---\nformat: nvfp4\n")
    assert "more than one YAML document" in refused(spec | {"recipes": str(path)})["recipes.0"]


def test_too_little_text_and_overlapping_calibration(refused, spec, tmp_path):
    short, long = tmp_path / "short.txt", tmp_path / "long.txt"
    short.write_text("The same paragraph, again and again.\n\n" * 5000)
    long.write_text(BUILT_IN["python-docs"]()[:60_000])
    assert "too short" in refused(spec | {"benchmarks": [str(short)]})["benchmarks.0"]
    assert "calibration.data" in refused(spec | {"calibration": {"data": str(short)}})


def test_a_users_file_is_a_benchmark_and_is_kept(client, workspace, spec, tmp_path):
    path = tmp_path / "Notes.TXT"
    path.write_text(BUILT_IN["python-docs"]()[:30_000])
    body = spec | {"benchmarks": str(path), "family": "FP8", "limit": 2}
    (benchmark,) = client.post(SEARCHES, json=body).json()["target"]["benchmarks"]
    path.unlink()
    assert (benchmark["name"], benchmark["limit"]) == ("Notes.TXT", 2)
    assert len(workspace.artifacts.text(benchmark["text"])) == benchmark["items"] < 40


@pytest.mark.parametrize("body", ["", "{", "[]", "model: a", "[" * 50_000])
def test_a_body_that_is_no_json_object(client, body):
    response = client.post(SEARCHES, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 422)
    assert "body" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("limit: 0.5\nlimit: 5\n", "'limit' is given a second time on line 2"),
        ("a:\n\tb: 1\n", "not valid YAML"),
        ("", "keys and values"),
        (
            "a: &a [1, 1]\n"
            + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in pairwise("abcdefghijk")),
            "aliases",
        ),
        ("#" * 200_000, "larger than the limit"),
    ],
    ids=["repeated key", "tab", "empty", "aliases", "huge"],
)
def test_a_faulty_spec_file(tmp_path, text, words):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(FormatError, match=words):
        read_spec_file(tmp_path / "spec.yaml")
