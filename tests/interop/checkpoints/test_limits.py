"""Small configs and headers that would cost much memory or time are refused first."""

import pytest

from quantfront.core.checkpoints import patterns
from quantfront.core.checkpoints.inspection import group_tensors, inspect
from quantfront.core.deployment.destination import Destination
from quantfront.interop.checkpoints.reader import MAX_TENSORS, read_checkpoint
from quantfront.interop.checkpoints.releases import read_release
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import INDEX
from tests.support.checkpoints import INT4, INT8, compressed, declared, made
from tests.support.generated_checkpoints import named
from tests.support.limits import run_capped


def errors_of(folders):
    reports = (inspect(group_tensors(read_checkpoint(each)), Destination()) for each in folders)
    return [{f.code: f.message for f in r.findings if f.severity == "error"} for r in reports]


def test_expressions_that_would_compile_to_gigabytes(tmp_path):
    expressions = [
        "(a{10000}){10000}",
        "a{999999999}",
        "(((a{99}){99}){99}){99}",
        "(" * 40 + "a" + ")+" * 40,
        "(?x)(a{ 10000 }){ 10000 }",
        "(a{0000000000010000,}){0000000000010000,}",
        "(a|b)" * 200_000,
    ]
    configs = [
        *(compressed(INT8, ignore=[f"re:{each}"]) for each in expressions),
        compressed(INT8 | {"targets": [f"re:{expressions[0]}"]}),
        compressed(*[INT8 | {"targets": ["re:(a{90}){90}"]}] * 4000),
        compressed(INT8, ignore=[f"re:.*{number}" for number in range(200_000)]),
        declared("fp8") | {"ignore": ["*a" * 500_000]},
        declared("fp8") | {"ignore": [f"*{number}?" for number in range(200_000)]},
    ]
    folders = [made(tmp_path / str(n), quantization=each) for n, each in enumerate(configs)]
    assert [list(each) for each in run_capped(errors_of, folders)] == [["config"]] * len(configs)


def test_an_expression_that_is_slow_on_each_of_many_names(tmp_path, monkeypatch):
    monkeypatch.setattr(patterns, "_INITIAL_SECONDS", 0.2)
    many = {
        k: v for n in range(1000) for k, v in named(f"model.layers.{n}.mlp.u", "bf16", 1, 1).items()
    }
    slow = r"re:(.*)(.*)(.*)(.*)(.*)\1\2\3\4\5\d$"
    folder = made(tmp_path, changes=many, quantization=compressed(INT8, ignore=[slow]))
    (errors,) = errors_of([folder])
    assert "take too long to match" in errors["config"]


def test_usual_expressions_are_within_the_limit(tmp_path):
    ignore = ["lm_head", r"re:(model\.)?layers\.(\d{1,3})+\.(mlp\.)+gate$", "re:(?i).*VISION.*"]
    ignore += [rf"re:model\.layers\.{n}\.mlp\.experts\.\d+\.unused_proj$" for n in range(1000)]
    assert errors_of([made(tmp_path, quantization=compressed(INT8, ignore=ignore))]) == [{}]


def test_a_source_whose_ignore_list_is_invalid_is_refused_with_the_cause():
    with pytest.raises(FormatError, match="regular expression is not valid"):
        read_release({"quantization_config": compressed(INT4, ignore=["re:*mlp.gate"])})


def write_empty_tensors(path, numbers):
    entry = b'"%d":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
    header = b"{" + b",".join(entry % number for number in numbers) + b"}"
    path.write_bytes(len(header).to_bytes(8, "little") + header)


@pytest.mark.parametrize("listed", [False, True])
def test_too_many_tensors_are_refused_before_they_are_parsed(tmp_path, listed):
    (tmp_path / "config.json").write_text("{}")
    numbers = range(MAX_TENSORS + 1)
    if listed:
        entries = ",".join(f'"{number}":"a.safetensors"' for number in numbers)
        (tmp_path / INDEX).write_text(
            f'{{"metadata":{{"total_size":0}},"weight_map":{{{entries}}}}}'
        )
    else:
        for shard in range(3):
            write_empty_tensors(tmp_path / f"{shard}.safetensors", numbers[shard::3])
    with pytest.raises(FormatError, match="limit of 2,000,000 tensors"):
        run_capped(read_checkpoint, tmp_path, megabytes=200, seconds=5)
