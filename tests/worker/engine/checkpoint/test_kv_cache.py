"""An FP8 KV cache is scored with the queries, keys and values that a runtime's kernel gets."""

import pytest
import torch
from safetensors.torch import load_file

from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.errors import Irreproducible
from tests.support.engine import edit_tensors, exported
from tests.support.loading import load_checkpoint
from tests.support.models import save_architecture

pytestmark = pytest.mark.usefixtures("on_cpu")
LAYER = "model.layers.0.self_attn"


def first_attention_inputs(folder, monkeypatch):
    """The queries, keys and values that reach the first layer's attention kernel."""
    model, seen = load_checkpoint(folder), []
    attend = torch.nn.functional.scaled_dot_product_attention

    def spy(*inputs, **options):
        seen.append(inputs[:3])
        return attend(*inputs, **options)

    with monkeypatch.context() as patch, torch.no_grad():
        patch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
        model(torch.arange(40, 72)[None], use_cache=False)
    return seen[0]


def in_fp8(values, scale):
    return (values / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale


@pytest.mark.parametrize(
    ("name", "dialect"), [("fp8-channel", "modelopt"), ("int4", "compressed-tensors")]
)
def test_queries_are_rounded_with_the_cache(model_of, tmp_path, monkeypatch, name, dialect):
    plain, cached = tmp_path / "plain", tmp_path / "cached"
    exported(model_of("qwen2"), Recipe(format=name), plain)
    resolved = exported(model_of("qwen2"), Recipe(format=name, kv_cache="fp8"), cached)
    assert resolved.dialect == dialect
    scales = {
        key.rpartition(".")[2]: tensor.float()
        for key, tensor in load_file(cached / "model.safetensors").items()
        if key.startswith(LAYER) and key.endswith(("k_scale", "v_scale"))
    }
    queries, keys, values = first_attention_inputs(plain, monkeypatch)
    expected = (
        in_fp8(queries, 1),
        in_fp8(keys, scales["k_scale"]),
        in_fp8(values, scales["v_scale"]),
    )
    assert not torch.equal(expected[0], queries)
    torch.testing.assert_close(first_attention_inputs(cached, monkeypatch), expected)

    edit_tensors(cached, {f"{LAYER}.q_scale": torch.tensor(0.003)})
    torch.testing.assert_close(
        first_attention_inputs(cached, monkeypatch)[0], in_fp8(queries, 0.003)
    )


def test_sparse_attention_keeps_its_indexers_cache(tmp_path):
    source = save_architecture(tmp_path / "source", "glm_moe_dsa")
    exported(source, Recipe(format="fp8-channel", kv_cache="fp8"), tmp_path / "export")
    model, tokens = load_checkpoint(tmp_path / "export"), torch.arange(40, 52)[None]
    with torch.no_grad():
        cache = model(tokens[:, :-1], use_cache=True).past_key_values
        stepped = model(tokens[:, -1:], past_key_values=cache).logits[0, -1]
        torch.testing.assert_close(
            stepped, model(tokens, use_cache=False).logits[0, -1], atol=0.02, rtol=0
        )

        attention = model.get_submodule(LAYER)
        attention.register_forward_pre_hook(
            lambda _, __, given: given["past_key_values"].layers, with_kwargs=True
        )
        with pytest.raises(Irreproducible, match="FP8 KV cache"):
            model(tokens)
