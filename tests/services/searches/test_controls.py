"""Review mode, pausing, candidates by hand, sweeps and plans."""

import json

import pytest
import yaml

from quantfront.core.jobs.messages import StepFailure
from quantfront.services.jobs import claims, reconciler, slots
from tests.support import build
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain


@pytest.fixture
def spec(spec):
    """The fewest candidates with which a search scores sensitivity."""
    return spec | {"budget": {"candidates": 4}}


@pytest.fixture
def start(client, workspace, spec):
    def run(most=100, **changes):
        response = client.post("/api/v1/searches", json=spec | changes)
        assert response.status_code == 201, response.text
        drain(workspace, Scripted(), most=most)
        return response.headers["Location"]

    return run


def candidates(client, address, **filters):
    return client.get(f"{address}/candidates", params=filters).json()["items"]


def test_in_review_mode_nothing_is_built_unasked(client, workspace, start):
    address = start(mode="Review")
    search = client.get(address).json()
    assert (search["state"], [job["kind"] for job in search["jobs"]]) == (
        "waiting",
        ["profile", "sample", "evaluate"],
    )
    reference, preset = candidates(client, address, stage="proposed")
    assert "Approve" in client.get("/searches/1").text
    assert (
        client.post(f"/api/v1/candidates/{reference['id']}/dismiss").json()["stage"] == "dismissed"
    )
    assert client.post(f"/api/v1/candidates/{preset['id']}/approve").json()["stage"] == "started"
    assert client.post(f"/api/v1/candidates/{preset['id']}/dismiss").status_code == 409
    drain(workspace, Scripted())
    (proposal,) = candidates(client, address, stage="proposed")
    assert (proposal["parent_id"], proposal["axis"]) == (preset["id"], "format")
    assert client.put(f"{address}/mode", json={"mode": "auto"}).json()["state"] == "running"
    drain(workspace, Scripted())
    assert client.get(address).json()["recommended"]
    assert client.get(f"/api/v1/candidates/{reference['id']}").json()["job_ids"] == []


def test_a_pause_lets_the_running_job_end_and_begins_no_other(client, workspace, start):
    address = start(most=2)
    running = claims.claim(workspace, SLOT)
    assert client.post(f"{address}/pause").json()["state"] == "paused"
    assert claims.complete(workspace, running, Scripted()(running.request, workspace.artifacts))
    slots.announce(workspace, [SLOT])
    assert (claims.claim(workspace, SLOT), reconciler.assign(workspace)) == (None, [])
    assert client.get(address).json()["headline"].startswith("Paused.")
    assert client.post(f"{address}/pause").status_code == 409
    assert client.post(f"{address}/resume").json()["state"] == "running"
    drain(workspace, Scripted())
    assert client.get(address).json()["recommended"]


def test_a_candidate_by_hand_is_built_past_the_budget_and_only_once(client, workspace, start):
    address = start(budget={"candidates": 2})
    recipe = {"base": "W4A16_NVFP4", "families": {"MLP": "FP8"}, "calibration": {"seed": 3}}
    added = client.post(
        f"{address}/candidates", json={"recipe": recipe, "reason": "a hunch"}
    ).json()
    drain(workspace, Scripted())
    best = client.get(f"/api/v1/candidates/{added['candidate_id']}").json()
    assert (client.get(address).json()["recommended"], best["reason"]) == (best["id"], "a hunch")
    assert (best["setup"]["calibration"]["seed"], bool(best["author"])) == (3, True)
    spelt_out = {"format": "fp8", "modules": {"*attn*": "w4a16-nvfp4"}, "calibration": {"seed": 3}}
    again = client.post(f"{address}/candidates", json={"recipe": spelt_out}).json()
    assert (again["repeat"], again["candidate_id"]) == (True, best["id"])
    written = client.get(f"/api/v1/candidates/{best['id']}/modelopt-recipe").text
    assert yaml.safe_load(written)["metadata"]["recipe_type"] == "ptq"
    body = {"recipe": {"modelopt": written, "calibration": {"seed": 3}}}
    assert client.post(f"{address}/candidates", json=body).json()["candidate_id"] == best["id"]


def test_a_recipe_that_cannot_be_built_is_refused_and_leaves_nothing(client, start):
    address = start()
    before = client.get(address).json()
    for recipe, words in [
        ({"format": "int4", "group_size": 128}, "a group size of 32 or 64"),
        ({"format": "w4a16-nvfp4", "bits": 4}, "needs at least 4.50"),
        ({"format": "int8", "bits": 9}, "scores no sensitivity"),
        ("general/ptq/nvfp4_experts_only-kv_fp8", "leaves every weight"),
        (
            {"modelopt": "quant_cfg: [{quantizer_name: a, cfg: {block_sizes: '-1:8'}}]"},
            "no ModelOpt",
        ),
        ("general/ptq/mxfp4_mlp_weight_only", "cannot build and score"),
    ]:
        response = client.post(f"{address}/candidates", json={"recipe": recipe})
        assert (response.status_code, words in response.text) == (422, True), response.text
    assert client.get(address).json() == before


def test_all_four_selections_from_a_spec(client, start):
    recipes = [
        {"name": "mine", "format": "w4a16-nvfp4", "keep_last_blocks": 1},
        {"format": "w4a16-nvfp4", "protect": 3},
        {"format": "w4a16-nvfp4", "bits": 6.5},
        {"format": "w4a16-nvfp4", "bits": 7, "keep_first_blocks": 1},
        {"format": "int4", "group_size": 128},
    ]
    address = start(recipes=recipes, budget={"candidates": 1})
    mine = [each for each in candidates(client, address) if each["author"]]
    assert [(each["selection"], each["stage"], each["verdict"]) for each in mine] == [
        ("manual", "started", "pass"),
        ("manual", "refused", None),
        ("sensitivity", "started", "fail"),
        ("autoquantize", "started", "pass"),
        ("hybrid", "started", "pass"),
    ]
    assert (mine[0]["name"], mine[3]["setup"]["requested_bits"]) == ("mine", 6.5)
    assert len(client.get(f"{address}/sensitivity").json()["scores"]) == 24
    assert "multiples of 128" in client.get("/searches/1").text
    repeat = client.post(
        f"{address}/candidates", json={"recipe": recipes[2] | {"bits": 6.501}}
    ).json()
    assert f"asked for 6.501 bits, and achieves {mine[3]['bits']:.2f}" in repeat["message"]


def test_a_sweep_skips_what_a_pass_undercuts_until_it_is_approved(client, workspace, start):
    address = start(budget={"candidates": 2})
    grid = {"bits": [7.5, 5, 6.5], "calibration": [{"samples": 2}, {"samples": 4}]}
    assert client.post(f"{address}/sweeps", json={"grid": grid}).json()["total"] == 6
    assert client.get(address).json()["recommended"] is None
    drain(workspace, Scripted())
    swept = sorted(candidates(client, address)[3:], key=lambda each: each["bits"])
    assert [each["verdict"] or each["stage"] for each in swept] == ["fail"] * 2 + ["pass"] * 2 + [
        "skipped"
    ] * 2
    client.post(f"/api/v1/candidates/{swept[-1]['id']}/approve")
    drain(workspace, Scripted())
    assert client.get(f"/api/v1/candidates/{swept[-1]['id']}").json()["verdict"] == "pass"


def test_changes_to_a_modelopt_recipe_reach_all_of_its_modules(client, start):
    address, first = start(most=2), "model.layers.0.self_attn.o_proj"
    recipe = {"base": "general/ptq/nvfp4_omlp_only-kv_fp8", "format": "fp8"}

    def formats(**changes):
        added = client.post(f"{address}/candidates", json={"recipe": recipe | changes}).json()
        return client.get(f"/api/v1/candidates/{added['candidate_id']}/formats").json()

    assert set(formats().values()) == {"fp8", "bf16"}
    assert formats(modules={"*o_proj": "int8", first: "bf16"})[first] == "bf16"


def test_a_recipe_of_ones_own_can_fit_where_the_preset_does_not(client, workspace, spec):
    worker = Scripted(lambda bits, index: (0, 0))
    worker.structure = build.structure(tied=False)
    address = client.post("/api/v1/searches", json=spec | {"max_resident_gb": 440e-6}).headers[
        "Location"
    ]
    drain(workspace, worker)
    assert client.get(address).json()["state"] == "blocked"
    client.post(
        f"{address}/candidates",
        json={"recipe": {"format": "w4a16-nvfp4", "families": {"head": "w4a16-nvfp4"}}},
    )
    drain(workspace, worker)
    assert client.get(address).json()["recommended"] == 2


def test_a_preset_given_by_hand_is_built_on_like_the_planners_own(client, start):
    def names(**changes):
        return {each["name"] for each in candidates(client, start(family="int4-awq", **changes))}

    assert names() - names(recipes=["int4-awq"]) == {"INT4 preset, AWQ, groups of 64"}


def test_nothing_is_skipped_while_its_cost_is_unknown(client, start):
    sweep = {"grid": {"format": ["w4a16-nvfp4", "fp8", "int8", "fp8-channel"]}}
    address = start(objective="custom", cost={"reported": {"p99": 1}}, sweep=sweep)
    assert candidates(client, address, stage="skipped") == []


def test_worker_time_counts_failed_attempts_too(client, workspace, start):
    address = start(most=1, budget={"worker_minutes": 1e-6})
    before = client.get(address).json()["worker_seconds"]
    claims.report_crash(workspace, claims.claim(workspace, SLOT), StepFailure(message="Lost."))
    assert client.get(address).json()["worker_seconds"] > before
    drain(workspace, Scripted())
    assert "minutes of worker time is spent" in client.get(address).json()["stop_reason"]


def test_a_throughput_search_is_told_in_time(client, start):
    search = client.get(start(objective="throughput", gpu="nvidia h100")).json()
    best = next(each for each in search["candidates"] if each["id"] == search["recommended"])
    assert best["cost"] == pytest.approx(best["estimates"]["throughput"]["token_ms"])
    assert "takes an estimated" in search["headline"]
    assert "Estimated time per output token on H100" in client.get("/searches/1").text


def test_a_custom_objective_waits_for_reported_figures(client, workspace, start):
    cost = {"estimated": {"checkpoint_gb": 1}, "reported": {"p99_ms": 1}}
    address = start(objective="custom", cost=cost)
    assert client.get(address).json()["state"] == "waiting"
    assert "not reported" in client.get("/searches/1").text
    for each in candidates(client, address, verdict="pass"):
        figures = {"p99_ms": 1 if each["selection"] == "reference" else 2}
        client.put(
            f"/api/v1/candidates/{each['id']}/figures", json={"figures": figures}
        ).raise_for_status()
    drain(workspace, Scripted())
    assert (
        client.get(address)
        .json()["headline"]
        .startswith("FP8 reference is the cheapest passing recipe: it costs 1.")
    )


def test_a_plan_answers_202_until_its_config_is_profiled_once(client, workspace, spec):
    body = {"config": {"model_type": "llama"}, "recipe": "int4-awq"}
    first, second = (client.post("/api/v1/plans", json=body) for _ in range(2))
    assert (first.status_code, second.json()["id"]) == (202, first.json()["id"])
    drain(workspace, Scripted())
    plan = client.post("/api/v1/plans", json={"model": spec["model"], "recipe": "int4-awq"}).json()
    assert (plan["ok"], plan["group_size"], plan["dialect"], plan["gpus_needed"]) == (
        True,
        64,
        "compressed-tensors",
        1,
    )
    assert plan["coverage"]["mlp"] == {"int4": 6 * 3 * 64 * 256}
    assert plan["checkpoint_bytes"] < plan["unquantized"]["checkpoint_bytes"]
    assert client.get("/api/v1/jobs").json()["total"] == 1


def test_a_plan_whose_job_failed_says_why_and_can_be_asked_again(client, workspace):
    body = {"config": {"model_type": "novel"}, "recipe": "fp8"}
    client.post("/api/v1/plans", json=body)
    claims.fail(workspace, claims.claim(workspace, SLOT), StepFailure(message="No such type."))
    refused = client.post("/api/v1/plans", json=body)
    assert (refused.status_code, "No such type." in refused.text) == (422, True)
    job = client.post("/api/v1/plans", json=body).json()
    assert client.post(f"/api/v1/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
    assert client.post(f"/api/v1/jobs/{job['id']}/retry").status_code == 409
    huge = body | {"config": {"model_type": "llama", "num_hidden_layers": 10**9}}
    assert "limit of 1,024 blocks" in client.post("/api/v1/plans", json=huge).text


def test_a_calibration_mix_is_pinned_apart_from_the_scored_text(client, workspace, start, tmp_path):
    scored = workspace.artifacts.text(
        client.get(start(most=0)).json()["target"]["benchmarks"][0]["text"]
    )
    chats = [[{"role": "user", "content": text}] for text in ("Hello there.", scored[0])]
    (tmp_path / "chats.jsonl").write_text(
        "".join(json.dumps({"messages": chat}) + "\n" for chat in chats)
    )
    data = [{"name": str(tmp_path / "chats.jsonl"), "weight": 3}, "python-code"]
    mix = client.get(start(most=0, calibration={"data": data})).json()["target"]["calibration"]
    assert (mix["sources"], mix["weights"]) == (
        ["python-docs", "chats.jsonl", "python-code"],
        [0, 3, 1],
    )
    assert (mix["sizes"][1], workspace.artifacts.documents(mix["text"])[mix["sizes"][0]]) == (
        1,
        chats[0],
    )
