"""Whole searches, played out against a made-up relation between recipes and lost tokens."""

from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from quantfront.core.deployment.modelopt_rules import ShippedRecipe
from quantfront.core.evaluation.benchmark import Task
from quantfront.core.evaluation.outcomes import Screen
from quantfront.core.planning.allocation import MixedPrecisionAllocator
from quantfront.core.planning.finalist import best_so_far
from quantfront.core.planning.forecast import Forecast
from quantfront.core.planning.kl_ceiling import kl_ceiling
from quantfront.core.planning.planner import next_step
from quantfront.core.planning.state import EarlierPass, PlannerInput
from quantfront.core.quantization.recipe import Recipe
from tests.support import build
from tests.support.planner import (
    CLEAR_FAIL,
    CLEAR_PASS,
    CLOSE_PASS,
    Search,
    by_score,
    decoder_only,
    passing,
    passing_from,
)

PRESET = Recipe(format="w4a16-nvfp4")


def test_a_failure_gets_a_stronger_algorithm_then_protection_then_a_budget():
    search = Search(by_score)
    assert [(each.selection, each.axis) for each in search.proposals[:6]] == [
        ("baseline", None),
        ("reference", None),
        ("preset", None),
        ("manual", "algorithm"),
        ("sensitivity", "modules"),
        ("autoquantize", "budget"),
    ]
    assert (search.best.recipe.algorithm, search.scorings) == ("hessian-gptq", 1)
    assert search.purposes(search.plan.recommended)[-1] == "confirmation"
    failures = [search.bits(e.recipe) for e in search.entries if e.verdict == "fail"]
    assert search.bits(search.best.recipe) - max(failures) < 0.35
    assert len(search.entries) <= 8  # the scores aim it


def test_an_algorithm_that_passes_is_set_against_autoquantize():
    search = Search(passing(lambda recipe, bits: bits >= 8 or recipe.algorithm != "max"))
    assert search.names[3:] == ["W4A16 NVFP4, Hessian GPTQ", "AutoQuantize 4.75 bits"]
    assert (search.plan.recommended, search.scorings) == (3, 1)
    assert search.plan.stop.reason == "Nothing cheaper is left to try."
    assert search.proposals[3].reason.endswith("Hessian GPTQ. It would save 33% against #1.")
    assert [each.exempt for each in search.proposals[3:]] == [False, True]


def test_a_preset_that_passes_gets_both_comparisons():
    search = Search(passing_from(0))
    assert [(each.selection, each.name) for each in search.proposals[3:]] == [
        ("autoquantize", "AutoQuantize 4.75 bits"),
        ("manual", "W4A16 NVFP4, attention in FP8"),
    ]
    assert search.plan.recommended == 2


@pytest.mark.parametrize(
    ("candidates", "selections"), [(3, ["manual"]), (4, ["manual", "autoquantize"])]
)
def test_the_last_candidate_is_kept_for_autoquantize_if_a_manual_one_fits(candidates, selections):
    search = Search(by_score, candidates=candidates)
    assert [each.selection for each in search.proposals[3:]] == selections


def test_other_algorithms_get_a_turn_if_the_strongest_does_not_help():
    search = Search(passing(lambda recipe, bits: bits >= 8 or recipe.algorithm == "awq"))
    assert (search.names[3], search.best.name) == ("W4A16 NVFP4, Hessian GPTQ", "W4A16 NVFP4, AWQ")


def test_calibration_leans_toward_the_benchmark_that_fails():
    def flips(search, recipe, purpose, name):
        if name == "text" or recipe.format == "fp8" or recipe.calibration:
            return CLEAR_PASS
        return (250, 100) if recipe.algorithm == "hessian-gptq" else CLEAR_FAIL

    mix = build.CALIBRATION.model_copy(update={"sources": ("text", "code"), "sizes": (5, 5)})
    search = Search(flips, benchmarks=(build.benchmark(), build.benchmark("code")), calibration=mix)
    assert (search.best.axis, search.best.parent) == ("calibration", 3)
    assert search.best.recipe.calibration.shares() == pytest.approx({"text": 1 / 3, "code": 2 / 3})


@pytest.mark.parametrize(("most_samples", "samples"), [(8, 8), (None, None)])
def test_a_near_miss_gets_more_calibration_text_unless_the_amount_is_fixed(most_samples, samples):
    def flips(search, recipe, *_):
        if recipe.format == "fp8" or recipe.calibration:
            return CLEAR_PASS
        return (145, 100) if "gptq" in recipe.algorithm else CLEAR_FAIL

    calibration = build.CALIBRATION.model_copy(update={"most_samples": most_samples})
    best = Search(flips, calibration=calibration).best.recipe
    assert (best.calibration and best.calibration.samples) == samples


@pytest.mark.parametrize(
    ("family", "axis", "wanted"),
    [
        ("int4-awq", "symmetric", lambda recipe, bits: not recipe.symmetric or bits >= 8),
        ("int4-awq", "group_size", lambda recipe, bits: recipe.group_size == 32 or bits >= 8),
        ("fp8", "format", lambda recipe, bits: recipe.format == "fp8-channel"),
        (["int4", "w4a16-nvfp4"], "format", lambda recipe, bits: recipe.format != "int4"),
    ],
)
def test_formats_and_groups_of_about_the_same_size_are_tried(family, axis, wanted):
    search = Search(passing(wanted), family=family if isinstance(family, str) else tuple(family))
    first = next(e for e in search.entries[2:] if e.verdict == "pass")
    assert search.proposals[first.id].axis == axis


@pytest.mark.parametrize(
    ("context_length", "first"), [(16, "output head in W4A16 NVFP4"), (1024, "FP8 KV cache")]
)
def test_a_pass_is_extended_by_the_largest_saving_first(context_length, first):
    search = Search(passing_from(0), build.structure(), context_length=context_length)
    assert search.names[3] == f"W4A16 NVFP4, {first}"
    assert search.best.name == "W4A16 NVFP4, output head in W4A16 NVFP4, FP8 KV cache"


@pytest.mark.parametrize(
    ("runtime", "model_type", "is_offered"),
    [
        ("vllm", "qwen3_next", False),
        ("sglang", "qwen3_next", True),
        ("vllm", "mixtral", True),
        ("sglang", "mixtral", False),
        ("vllm", "unheard_of", False),
    ],
)
def test_the_head_is_offered_only_where_the_model_class_takes_it(runtime, model_type, is_offered):
    model = build.structure(tied=False).model_copy(update={"model_type": model_type})
    search = Search(passing_from(0), model, runtime=runtime)
    assert any("output head" in name for name in search.names) == is_offered


def test_a_four_bit_head_that_fails_gives_way_to_eight_bits():
    wanted = passing(lambda recipe, bits: recipe.families.get("head") != "w4a16-nvfp4")
    assert Search(wanted, build.structure()).best.name == "W4A16 NVFP4, output head in W8A16"


def test_an_extension_that_fails_gets_bits_back_while_it_is_still_cheaper():
    wanted = passing(lambda recipe, bits: "head" not in recipe.families or bits > 4.9)
    search = Search(wanted, build.structure(tied=False), candidates=30)
    assert (search.best.selection, "head" in search.best.recipe.families) == ("autoquantize", True)
    assert search.entries[search.plan.recommended].estimate < search.entries[2].estimate


def test_a_repair_keeps_the_cache_that_has_passed():
    search = Search(by_score, context_length=1024)
    assert search.names[3:5] == ["FP8, FP8 KV cache", "W4A16 NVFP4, Hessian GPTQ, FP8 KV cache"]
    assert "It also has an FP8 KV cache." in search.proposals[4].reason
    assert (search.best.recipe.kv_cache, search.best.recipe.format) == ("fp8", "w4a16-nvfp4")


def test_a_cache_that_fails_on_fp8_is_not_tried_on_four_bits():
    wanted = passing(
        lambda recipe, bits: recipe.kv_cache == "bf16" and (bits >= 8 or recipe.algorithm != "max")
    )
    search = Search(wanted, context_length=1024)
    assert [name for name in search.names if "KV" in name] == ["FP8, FP8 KV cache"]
    assert search.best.name == "W4A16 NVFP4, Hessian GPTQ"


def test_a_head_that_went_along_untested_is_dropped_if_it_is_at_fault():
    wanted = passing(
        lambda recipe, bits: (
            "head" not in recipe.families and (bits >= 8 or recipe.algorithm == "hessian-gptq")
        )
    )
    search = Search(wanted, build.structure())
    assert search.names[3] == "W4A16 NVFP4, Hessian GPTQ, output head in W8A16"
    assert search.best.name == "W4A16 NVFP4, Hessian GPTQ"


def test_the_family_any_goes_below_its_main_format_where_the_limit_allows():
    search = Search(passing_from(3), decoder_only(blocks=2, width=128), family="any", gpu="H100")
    assert (search.best.recipe.format, search.best.axis) == ("w3a16", "format")


def test_a_manual_recipe_that_beats_autoquantize_stays():
    wanted = passing(lambda recipe, bits: bits >= 7 or recipe.families == {"attention": "fp8"})
    search = Search(wanted, candidates=30)
    assert (search.best.selection, search.best.name) == ("manual", "W4A16 NVFP4, attention in FP8")
    assert not [name for name in search.names if "MLP in" in name]  # dearer than a pass


def test_modelopts_recipe_for_the_model_comes_first_and_is_built_on():
    own = PRESET.but(families={"attention": "bf16"}, kv_cache="fp8")
    shipped = [
        ShippedRecipe(name="models/a/b/ptq/own", specific=True, recipe=own),
        ShippedRecipe(
            name="models/a/b/ptq/other-family", specific=True, recipe=Recipe(format="nvfp4")
        ),
    ]
    search = Search(
        passing(lambda recipe, bits: bool(recipe.families)), shipped=shipped, candidates=30
    )
    assert search.names[2:4] == ["own", "W4A16 NVFP4 preset"]
    assert search.proposals[2].recipe.kv_cache == "bf16"
    assert search.best.recipe.families == {"attention": "fp8"}


@pytest.mark.parametrize(("bits", "verdict"), [(5, "fail"), (6.5, "fail"), (7.75, "pass")])
def test_a_first_guess_at_a_mix_does_not_end_the_search_early(bits, verdict):
    model, target = decoder_only(blocks=3), build.target()
    mix = MixedPrecisionAllocator(PRESET, target, model, build.sensitivity(model)).allocate(bits)
    origin = {"candidate_id": 9, "search_id": 1, "model": "base", "calibration": target.calibration}
    guess = EarlierPass(name="Guess", selection="autoquantize", recipe=mix, **origin)
    search = Search(passing_from(7), model, earlier=[guess])
    assert (search.names[1], search.entries[1].verdict) == ("Guess", verdict)
    assert (search.bits(search.best.recipe) < 7.5, search.scorings) == (True, 1)


def test_a_repeat_shows_its_bits_and_moves_the_budget():
    search = Search(passing_from(8), run=False)
    while not any(each.recipe.budget for each in next_step(search.planner_input).proposals):
        search.finish(steps=1)
        assert not search.plan.stop
    (first,) = next_step(search.planner_input).proposals
    dismissed = search.add(first, stage="dismissed")
    (second,) = next_step(search.planner_input).proposals
    assert second.recipe.budget not in (None, first.recipe.budget)
    assert f"bits, which is #{dismissed} again, so the budget was moved." in second.reason


def test_a_sweep_runs_cheapest_first_and_skips_what_a_pass_undercuts():
    search = Search(passing_from(5), run=False, candidates=2)
    search.finish(steps=2)
    dear, cheap = (
        search.by_hand(PRESET.but(families={name: "fp8"})) for name in ("mlp", "attention")
    )
    forced = search.by_hand(PRESET.but(families={"mlp": "bf16"}), exempt=True)
    search.finish()
    assert [search.entries[i].verdict for i in (dear, cheap, forced)] == [None, "pass", "pass"]
    assert search.plan.recommended == cheap


def test_the_objective_decides_what_is_cheap():
    def best(**workload):
        model = decoder_only(width=1024, mlp=4096)
        return Search(
            passing_from(0), model, objective="throughput", gpu="H100", workload=workload
        ).best.name

    assert best(input_tokens=1).startswith("W4A16 NVFP4")
    assert best(input_tokens=4096, output_tokens=1, batch=512).startswith("FP8")


def test_reported_figures_are_waited_for_and_can_change_the_winner():
    cost = {"estimated": {"active_gb": 1000}, "reported": {"p99": 1}}
    search = Search(passing_from(0), objective="custom", cost=cost, candidates=2)
    assert (search.plan.stop.state, search.plan.stop.reason) == (
        "waiting",
        "Report p99 for #1, #2.",
    )
    for index, p99 in ((2, 9), (1, 1)):
        assert search.plan.recommended is None
        search.change(index, cost=search.target.total(search.entries[index].estimate, {"p99": p99}))
        search.finish()
    assert search.plan.recommended == 1


def test_nothing_over_the_resident_cap_is_built():
    search = Search(passing_from(5), max_resident_gb=450e-6)
    assert "FP8 reference" not in search.names
    assert (
        max(search.planner_input.cost(e.recipe).checkpoint_bytes for e in search.entries[1:])
        <= 450e3
    )
    assert search.plan.recommended


@pytest.mark.parametrize(
    ("budget", "words"),
    [({"candidates": 2}, "2 candidates"), ({"minutes": 3}, "3 minutes of worker time")],
)
def test_a_spent_budget_is_named_and_the_finalist_still_confirmed(budget, words):
    search = Search(passing_from(8), **budget)
    assert (len(search.names), search.scorings, words in search.plan.stop.reason) == (3, 0, True)
    assert search.purposes(search.plan.recommended) == ["first", "confirmation"]


@pytest.mark.parametrize(
    ("candidates", "ending"),
    [
        (1, "“W4A16 NVFP4 preset”, would save 33% against #1."),
        (2, "“W4A16 NVFP4, Hessian GPTQ”, would save 33% against #1."),
        (3, "“AutoQuantize, Hessian GPTQ”, might save about 12% against #1."),
    ],
)
def test_a_spent_budget_names_the_best_untried_move_and_its_saving(candidates, ending):
    reason = Search(by_score, candidates=candidates).plan.stop.reason
    assert reason.endswith(f"is spent. The best untried move, {ending}")


def test_a_budget_of_no_candidates_builds_only_the_given_recipes():
    # The preset could not be built under this cap, which blocks any other search.
    search = Search(passing_from(0), run=False, candidates=0, max_resident_gb=340e-6)
    search.finish(steps=1)
    given = search.by_hand(Recipe(format="w3a16"))
    search.finish()
    assert (len(search.entries), search.plan.recommended, search.scorings) == (2, given, 0)


def test_a_small_saving_is_not_worth_a_long_build():
    def search_with(samples):
        calibration = build.CALIBRATION.model_copy(update={"samples": samples})
        return Search(by_score, decoder_only(vocabulary=10_000), calibration=calibration)

    assert "W4A16 NVFP4, Hessian GPTQ" in search_with(4).names
    costly = search_with(1024)
    assert not [name for name in costly.names if "GPTQ" in name]
    assert costly.plan.stop.reason.startswith("What is left saves too little")
    assert "“W4A16 NVFP4, Hessian GPTQ”, would save 6.0%" in costly.plan.stop.reason


def test_a_large_saving_is_worth_a_build_that_takes_far_longer_than_the_benchmarks():
    calibration = build.CALIBRATION.model_copy(update={"samples": 256, "length": 2048})
    search = Search(by_score, calibration=calibration)
    assert search.best.recipe.algorithm == "hessian-gptq"


@pytest.mark.parametrize(("repeats", "stages"), [(16, 1), (64, 4)])
def test_a_build_is_weighed_against_every_answer_of_a_round(repeats, stages):
    def fitting_work(questions, repeats, stages):
        task = Task(source="aime", generates=True, repeats=repeats)
        benchmark = build.benchmark("aime", questions, questions, task=task, stages=stages)
        target = build.target(benchmarks=(benchmark,))
        return Forecast(PlannerInput(target, decoder_only())).fitting_work

    assert fitting_work(30, repeats, stages) == fitting_work(480, 1, 1) < fitting_work(30, 1, 1)


def test_the_first_pass_is_confirmed_before_the_search_goes_on():
    search = Search(by_score, run=False)
    while len(search.entries) < 4:
        search.finish(steps=1)
        assert not search.plan.stop
    assert search.log[-2:] == [(1, "confirmation"), (3, "first")]
    assert best_so_far(search.planner_input.passes).id == 1


def test_a_pass_is_not_confirmed_if_the_next_move_will_probably_beat_it():
    search = Search(passing_from(0), build.structure(), context_length=1024)
    assert [index for index, purpose in search.log if purpose == "confirmation"] == [2, 4]


@pytest.mark.parametrize(("slots", "proposals"), [(1, 0), (2, 1)])
def test_only_a_spare_slot_goes_on_beside_a_confirmation(slots, proposals):
    search = Search(by_score, run=False)
    search.finish(steps=2)
    search.change(1, busy=True)
    step = next_step(replace(search.planner_input, slots=slots))
    assert (len(step.proposals), step.reruns, step.stop) == (proposals, [], None)


@pytest.mark.parametrize(
    ("gap", "kls", "winner"),
    [(0.04, None, 1), (0.06, None, 2), (0.04, (0.03, 0.2), 1), (0.04, (0.2, 0.03), 2)],
)
def test_of_two_times_too_close_to_call_the_less_damaged_wins(gap, kls, winner):
    def flips(search, recipe, *_):
        return CLEAR_PASS if recipe.format == "fp8" else (8, 0)

    search = Search(flips, objective="throughput", gpu="H100", candidates=2)
    search.change(1, cost=search.entries[2].cost * (1 + gap))
    for index, kl in enumerate(kls or (), 1):
        search.change(index, screen=Screen(kl=kl))
    search.finish()
    assert search.plan.recommended == winner


def test_general_kl_breaks_a_tie_before_kl_on_fixed_text():
    search = Search(passing_from(0), candidates=2)
    search.change(1, cost=search.entries[2].cost, screen=Screen(kl=0.05, general_kl=0.05))
    search.change(2, screen=Screen(kl=0.04, general_kl=0.1))
    search.finish()
    assert search.plan.recommended == 1


def test_the_kl_ceiling_follows_clear_failures_and_spares_what_is_like_a_pass():
    _, passed, failed = (each.assessment for each in Search(passing_from(8), candidates=2).entries)

    def at_least(drop, **changes):
        result = failed.benchmarks[0].but(interval_pp=(drop, drop + 1))
        return failed.model_copy(update={"benchmarks": (result,), **changes})

    assert kl_ceiling([(0.03, passed), (0.4, at_least(0.9))]) is None
    assert kl_ceiling([(0.03, passed), (0.4, at_least(2, check_id=1))]) is None
    assert kl_ceiling([(0.03, passed), (0.4, at_least(2))]) == pytest.approx(0.3)
    assert kl_ceiling([(0.03, passed), (0.4, at_least(40))]) == pytest.approx(0.15)
    assert kl_ceiling([(0.3, passed), (0.4, at_least(2))]) == pytest.approx(0.45)
    assert kl_ceiling([(0.001, at_least(2))]) == 0.05


def test_a_low_kl_grants_no_pass_and_a_screened_candidate_counts_as_a_failure():
    search = Search(passing_from(8), run=False, candidates=4)
    search.finish(steps=2)
    search.change(2, assessment=None, screen=Screen(kl=0.06, ceiling=0.05))
    search.finish()
    assert search.proposals[3].reason.startswith("#2 failed the KL screen, so")
    search.change(2, screen=Screen(kl=0.0, ceiling=0.05))
    search.finish()
    assert search.plan.recommended == 1


def test_a_screened_candidate_is_scored_unless_a_gate_has_blocked_it():
    search = Search(passing_from(8), run=False, candidates=2)
    search.finish(steps=2)
    search.change(2, assessment=None, screen=Screen(kl=0.01))
    assert next_step(search.planner_input).scores == [2]
    search.change(2, blocked=True)
    assert next_step(search.planner_input).scores == []


def test_once_the_time_is_spent_only_an_exempt_candidate_is_scored_after_its_screen():
    search = Search(passing_from(8), run=False, candidates=2, minutes=10)
    search.finish(steps=2)
    search.seconds = 600
    search.change(2, assessment=None, screen=Screen(kl=0.01))
    assert next_step(search.planner_input).scores == []
    search.change(2, exempt=True)
    assert next_step(search.planner_input).scores == [2]


def test_a_preset_without_a_usable_score_does_not_end_the_search():
    def flips(search, recipe, *_):
        return (0, 900) if search.bits(recipe) == 4.5 else CLEAR_PASS

    search = Search(flips)
    assert (search.entries[2].verdict, search.bits(search.best.recipe) < 5) == (
        "incomparable",
        True,
    )


def test_a_close_finalist_is_rerun_and_then_confirmed():
    search = Search(passing_from(5.6, CLOSE_PASS))
    assert search.purposes(search.plan.recommended) == ["first", "close_call", "confirmation"]


def test_a_lucky_finalist_gives_way_to_the_next():
    def flips(search, recipe, purpose, name):
        return CLEAR_FAIL if search.bits(recipe) < 7 and purpose == "confirmation" else CLEAR_PASS

    search = Search(flips)
    assert (search.bits(search.best.recipe) >= 7, search.entries[2].verdict) == (True, "fail")


def test_budgets_rise_above_fp8_when_it_fails():
    search = Search(passing_from(9), candidates=20)
    assert 9 <= search.bits(search.best.recipe) <= 9.5


def test_nothing_is_recommended_when_nothing_passes():
    search = Search(passing_from(17))
    assert (search.plan.recommended, search.plan.stop.state) == (None, "finished")


def test_a_rejected_finalist_is_replaced_by_a_confirmed_one():
    search = Search(by_score)
    first = search.plan.recommended
    search.change(first, rejected=True)
    search.finish()
    assert search.plan.recommended not in (None, first)
    assert search.purposes(search.plan.recommended)[-1] == "confirmation"


def test_a_finalist_whose_confirmation_crashed_is_not_recommended():
    search = Search(passing_from(0), candidates=2)
    search.change(2, rejected=True)
    search.change(1, halted=True)
    search.finish()
    assert (search.plan.recommended, search.plan.stop.state) == (None, "failed")


@settings(max_examples=12, phases=[Phase.generate])  # a random search cannot be shrunk
@given(
    st.randoms(use_true_random=True),
    st.integers(0, 16),
    st.sampled_from(["w4a16-nvfp4", "fp8", "int4-awq", "int8", "any", ("nvfp4", "int8")]),
    st.booleans(),
    st.sampled_from([{}, {"context_length": 256}, {"objective": "throughput", "gpu": "B200"}]),
)
def test_any_search_ends_on_its_cheapest_confirmed_pass(random, budget, family, tied, options):
    search = Search(
        lambda *_: (random.randrange(90, 190), 100),
        build.structure(blocks=2, width=128, tied=tied),
        candidates=budget,
        family=family,
        **options,
    )
    candidates = search.entries[1:]
    passes = [entry for entry in candidates if entry.verdict == "pass"]
    assert len({entry.identity for entry in search.entries}) == len(search.entries) <= budget + 1
    assert all(
        entry.verdict != "undecided" and not search.planner_input.errors(entry.recipe)
        for entry in candidates
    )
    assert all(each.reason.endswith(".") for each in search.proposals)
    assert search.scorings <= 1
    assert all(search.purposes(entry.id).count("confirmation") <= 1 for entry in candidates)
    assert next_step(search.planner_input) == search.plan
    if budget >= 4:
        selections = {each.selection for each in search.proposals}
        assert "manual" in selections and selections & {"autoquantize", "hybrid"}
    if passes:
        best, cheapest = search.entries[search.plan.recommended], min(passes, key=lambda e: e.cost)
        assert best in passes and best.cost <= cheapest.cost + cheapest.cost_resolution
        assert best.share_of_limit <= cheapest.share_of_limit
        assert "confirmation" in search.purposes(best.id)
        assert best_so_far(passes).id == best.id or "objective" in options
    else:
        assert search.plan.recommended is None


def test_a_task_on_which_nothing_could_pass_blocks_the_search_before_any_scoring():
    search = Search(passing(lambda *_: True), benchmarks=(build.task_benchmark(available=30),))
    assert (search.plan.stop.state, search.entries) == ("blocked", [])
    assert "at least 189 items" in search.plan.stop.reason


def test_weight_only_integers_get_hessian_gptq_without_awq():
    search = Search(passing(lambda *_: False), family="int4-awq", candidates=30)
    algorithms = {
        each.recipe.algorithm for each in search.proposals if each.recipe.format == "int4"
    }
    assert {"awq", "hessian-gptq"} <= algorithms and "awq+hessian-gptq" not in algorithms
