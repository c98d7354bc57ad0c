"""Whole searches on SmolLM2-135M's shapes, with drops near those that were measured on it."""

import pytest

from quantfront.cli.commands.search import DEMO_SPEC
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.quantization.recipe import module_formats
from quantfront.core.structure import CacheLayer
from tests.support import build
from tests.support.planner import Search

TOKENS_IN_A_PP = 40
# Each format's drop in pp on the whole decoder, rounded to nearest and with Hessian GPTQ.
DROPS = {"fp8": (0.3, 0.25), "w4a16-nvfp4": (2.7, 0.55), "nvfp4": (5.0, 3.3)}


def smollm2():
    model = build.structure(blocks=30, width=576, mlp=1536, vocabulary=49152)
    modules = (
        m.model_copy(update={"shape": (192, 576)}) if m.name.endswith(("k_proj", "v_proj")) else m
        for m in model.modules
    )
    cache = (CacheLayer(width=2 * 192, query_width=576),) * 30
    changes = {"modules": tuple(modules), "cache": cache, "model_type": "llama"}
    return model.model_copy(update=changes)


def measured(four_bit_head=0.2):
    def flips(search, recipe, *_):
        formats, decoder = module_formats(recipe, search.model), search.model.decoder
        is_fitted = "gptq" in recipe.algorithm
        drops = (DROPS.get(formats[m.name], (0, 0))[is_fitted] * m.parameters for m in decoder)
        drop = sum(drops) / sum(m.parameters for m in decoder)
        if FORMATS[recipe.families.get("head", "bf16")].bits < 5:
            drop += four_bit_head if is_fitted else 1.3
        drop += 0.1 * (recipe.kv_cache == "fp8")
        return 60 + round(drop * TOKENS_IN_A_PP), 60

    return flips


def test_a_throughput_search_finds_the_kv_cache_within_five_candidates():
    workload = {"input_tokens": 2048, "output_tokens": 512, "batch": 64}
    options = {"objective": "throughput", "family": "nvfp4", "gpu": "B200", "workload": workload}
    search = Search(measured(), smollm2(), candidates=5, **options)

    best = search.entries[search.plan.recommended]
    assert search.proposals[3].recipe.kv_cache == best.recipe.kv_cache == "fp8"
    assert best.recipe.families == {"head": "w8a16"}  # the least damage that lets it be exported
    assert best.estimate < 0.9 * search.entries[0].estimate
    assert best.estimate < 0.8 * search.entries[1].estimate


@pytest.mark.parametrize(("four_bit_head", "megabytes"), [(0.2, 76), (0.7, 89)])
def test_the_demo_quantizes_its_tied_head_with_its_first_fitted_build(four_bit_head, megabytes):
    calibration = build.CALIBRATION.model_copy(update={"samples": 48, "length": 256})
    options = {"family": DEMO_SPEC["family"], "calibration": calibration, **DEMO_SPEC["budget"]}
    search = Search(measured(four_bit_head), smollm2(), **options)

    assert search.names[3:5] == [
        "W4A16 NVFP4, Hessian GPTQ, output head in W8A16",
        "W4A16 NVFP4, Hessian GPTQ, output head in W4A16 NVFP4",
    ]
    assert search.proposals[5].recipe.budget
    assert search.log.index((1, "confirmation")) < search.log.index((3, "first"))
    assert round(search.entries[search.plan.recommended].estimate / 1e6) == megabytes
