"""Estimated times: their GPU count, batch and context, and the rules that they keep."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantfront.core.deployment.cost import Cost, Pricing, cost_of
from quantfront.core.deployment.hardware import GPUS
from quantfront.core.deployment.objective import Objective
from quantfront.core.deployment.resolved_recipe import resolve_recipe
from quantfront.core.deployment.target import Deployment, Workload
from quantfront.core.deployment.timing import KERNELS, Replica, Times
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.structure import classify
from tests.support import build
from tests.support.planner import Search

SMALL = build.structure(blocks=4, width=4096, mlp=14336, vocabulary=32000, tied=False)
# 72 GB in BF16, which leaves no room in the 72 GB that an H100 can use.
LARGE = build.structure(blocks=37, width=8192, mlp=28672, vocabulary=32000, tied=False)
EXPERTS = [
    classify(f"model.layers.{block}.mlp.experts.{name}", (128, *shape), "experts", 1 / 16)
    for block in range(4)
    for name, shape in (("gate_up_proj", (1536, 2048)), ("down_proj", (2048, 768)))
]
MOE = build.structure(blocks=4, width=2048, mlp=2048, tied=False, extra=EXPERTS)

models = st.sampled_from([SMALL, MOE])
formats = st.sampled_from(["bf16", "fp8", "nvfp4", "w4a16-nvfp4", "int4", "int8"])
deployments = st.builds(
    Deployment,
    gpu=st.sampled_from(list(GPUS)),
    tensor_parallel=st.sampled_from([1, 2, 8, 16]),
    context_length=st.none() | st.integers(1, 200_000),
    workload=st.builds(
        Workload,
        input_tokens=st.integers(1, 100_000),
        output_tokens=st.integers(1, 30_000),
        batch=st.integers(1, 2000),
    ),
)


def cost(structure, recipe, deployment=None, **options):
    deployment = deployment or Deployment(**{"gpu": "H100"} | options)
    recipe = Recipe(format=recipe) if isinstance(recipe, str) else recipe
    return cost_of(resolve_recipe(recipe, structure, deployment), structure, deployment)


def times(*arguments, **options):
    return cost(*arguments, **options).throughput


@given(models, formats, deployments)
def test_times_are_for_a_replica_that_holds_the_model(structure, name, deployment):
    found, workload = cost(structure, name, deployment), deployment.workload
    (gpus, batch), time = found.replica, found.throughput
    held = found.checkpoint_bytes + batch * found.kv_cache_bytes
    assert held <= gpus * deployment.hardware.memory_gb * 0.9e9 + 1
    assert deployment.tensor_parallel <= gpus <= max(found.gpus_needed, deployment.tensor_parallel)
    if gpus >= found.gpus_needed:
        assert batch == workload.batch
    else:  # one more request would not fit
        assert held + found.kv_cache_bytes > gpus * deployment.hardware.memory_gb * 0.9e9
    per_request = time.prefill_ms + workload.output_tokens * time.decode_ms / batch
    assert time.token_ms * workload.output_tokens == pytest.approx(gpus * per_request)


@given(models, formats, deployments)
def test_no_step_is_faster_than_reading_its_weights(structure, name, deployment):
    found = cost(structure, name, deployment)
    weights = found.active_bytes - (found.kv_cache_bytes if deployment.context_length else 0)
    bandwidth = found.replica.gpus * deployment.hardware.gb_per_second * 1e6
    assert weights / bandwidth < min(found.throughput.decode_ms, found.throughput.prefill_ms)
    assert math.isfinite(found.throughput.token_ms)


@given(models, formats, deployments)
def test_less_work_or_more_room_never_costs_more(structure, name, deployment):
    def token_ms(recipe=name, **changes):
        return times(structure, recipe, deployment.model_copy(update=changes)).token_ms

    most, workload = token_ms() * (1 + 1e-9), deployment.workload
    assert token_ms(Recipe(format=name, kv_cache="fp8")) <= most
    assert token_ms(workload=workload.model_copy(update={"batch": 2 * workload.batch})) <= most
    assert token_ms(context_length=max(deployment.sequence_tokens // 2, 1)) <= most
    assert token_ms(tensor_parallel=1) <= most


@given(models, formats, formats, deployments, st.data())
def test_a_groups_price_is_what_it_adds_to_the_model(structure, base, other, deployment, data):
    """Mixed-precision allocation relies on this."""
    members = data.draw(st.sampled_from(list(structure.groups().values())))
    before = resolve_recipe(Recipe(format=base), structure, deployment)
    changed = before.formats | {module.name: other for module in members}
    after = before.model_copy(update={"formats": changed})
    first, second = (cost_of(each, structure, deployment) for each in (before, after))
    if first.replica != second.replica:
        return
    pricing = Pricing(before, deployment, replica=first.replica)
    for figure in Times._fields:
        was, now = (
            sum(getattr(pricing.figures(module, name), figure) for module in members)
            for name in (before.format_of(members[0]), other)
        )
        expected = getattr(first.figures, figure) + now - was
        assert getattr(second.figures, figure) == pytest.approx(expected)


@settings(max_examples=15)
@given(
    st.randoms(use_true_random=True),
    st.sampled_from([build.structure(blocks=2), SMALL]),
    st.sampled_from(["w4a16-nvfp4", "nvfp4", "fp8", "int4-awq"]),
    deployments.map(lambda each: each.model_dump(include={"gpu", "workload"})),
)
def test_a_throughput_search_ends_even_where_its_formats_are_slower(random, model, family, on):
    def flips(*_):
        return random.randrange(90, 190), 100

    search = Search(flips, model, candidates=6, family=family, objective="throughput", **on)
    passes = {entry.id: entry.cost for entry in search.entries[1:] if entry.is_good}
    assert passes.get(search.plan.recommended) == min(passes.values(), default=None)


def test_a_recipe_that_fits_fewer_gpus_is_credited():
    plain, smaller = (cost(LARGE, name) for name in ("bf16", "fp8"))
    assert (plain.gpus_needed, plain.replica) == (2, Replica(2, 1))
    assert (smaller.gpus_needed, smaller.replica) == (1, Replica(1, 1))
    assert smaller.throughput.token_ms < times(LARGE, "fp8", tensor_parallel=2).token_ms
    assert plain.throughput == times(LARGE, "bf16", tensor_parallel=2)


def test_a_recipe_that_fits_a_larger_batch_is_credited():
    options = {"gpu": "L40S", "tensor_parallel": 2, "workload": Workload(batch=32)}
    plain, smaller = (
        cost(LARGE, Recipe(format="fp8", kv_cache=kv), **options) for kv in ("bf16", "fp8")
    )
    fits = (2 * 48 * 0.9e9 - plain.checkpoint_bytes) // plain.kv_cache_bytes
    assert (plain.gpus_needed, plain.replica, fits < 32) == (4, Replica(2, fits), True)
    assert (smaller.gpus_needed, smaller.replica) == (2, Replica(2, 32))


def test_decoding_reads_the_cache_that_the_memory_figures_count():
    short, long = (cost(SMALL, "bf16", context_length=n) for n in (2000, 100_000))
    more_ms = (long.kv_cache_bytes - short.kv_cache_bytes) / (3350e6 * KERNELS.memory_share)
    added = long.throughput.decode_ms - short.throughput.decode_ms
    assert added == pytest.approx(more_ms, rel=1e-3)


def test_fixed_costs_leave_a_tiny_model_nothing_to_gain():
    tiny = build.structure()
    plain = times(tiny, "bf16", gpu="B200")
    assert plain.decode_ms > 6 * 4 * KERNELS.launch_us / 1000  # six blocks of four products
    assert times(tiny, "int4", gpu="B200").decode_ms == pytest.approx(plain.decode_ms, rel=0.01)


def test_all_reduces_take_the_links_time():
    gpu = {"name": "X", "compute_capability": 9, "memory_gb": 80, "gb_per_second": 3350}
    slow, fast = (
        times(
            SMALL,
            "bf16",
            gpu=gpu | {"bf16_tflops": 989, "link_gb_per_second": link},
            tensor_parallel=4,
        )
        for link in (32, 64)
    )
    # Two all-reduces a block. In each, a GPU sends one and a half times 1,024 hidden states.
    sent = 4 * 2 * 1.5 * 1024 * 4096 * 2
    saved_ms = (sent / 32e6 - sent / 64e6) / KERNELS.link_share
    assert slow.prefill_ms - fast.prefill_ms == pytest.approx(saved_ms)


def test_weight_only_formats_lose_at_prefill_on_blackwell():
    plain, narrow = (times(SMALL, name, gpu="B200") for name in ("bf16", "w4a16-nvfp4"))
    assert (narrow.prefill_ms > plain.prefill_ms, narrow.decode_ms < plain.decode_ms) == (
        True,
        True,
    )


def test_a_released_versions_cost_still_opens():
    stored = cost(SMALL, "fp8").model_dump()
    stored["throughput"] = {"prefill_ms": 20, "decode_ms": 3, "token_ms": 4}
    old = Cost.model_validate(stored)
    assert (old.figures[3:], old.replica, old.throughput.tokens_per_second) == (
        (20, 3, 4),
        None,
        250,
    )


def test_only_times_have_a_resolution():
    figures = cost(SMALL, "fp8").figures._replace(token_ms=3, checkpoint_bytes=1e9)

    def resolution(objective, **weights):
        chosen = Objective(objective=objective, gpu="H100", cost={"estimated": weights})
        return chosen.resolution(figures)

    assert resolution("memory") == resolution("custom", checkpoint_gb=1) == 0
    assert resolution("throughput") == pytest.approx(0.05)
    assert resolution("custom", checkpoint_gb=1, token_ms=1) == pytest.approx(0.05 * 3 / 4)
