"""Read a portfolio over HTTP, from Quantfront and from an MLflow server on the same Postgres.

Usage: python -m benchmarks.portfolio_read PATH_TO_MLFLOW
The scores are generated. Each server gets a database of its own, filled by SQL.
"""

import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx2
import psycopg
from sqlalchemy import event, insert

from benchmarks.processes import QUANTFRONT, server
from quantfront import schemas
from quantfront.core.deployment.resolved_recipe import BuildSettings
from quantfront.core.evaluation.assessment import assess
from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.jobs.messages import Checkpoint, ProfileRequest, StoredFile
from quantfront.core.planning.state import PlannerInput
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.spec import ModelSource
from quantfront.services.accounts import users
from quantfront.services.searches import queries as search_queries
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.models import CandidateRow, JobRow, SearchRow
from tests.support import build, servers

SIZES = (100, 1_000, 10_000)
REPEATS = 5
BENCHMARKS = tuple(build.benchmark(f"benchmark-{i}") for i in range(5))
SOURCE = ModelSource(name="some/model", revision="0" * 40, local=False)


def fill_quantfront(workspace: Workspace, size: int) -> int:
    """Store a search of `size` candidates, each with eight files and two jobs. Return its id."""
    files = {f"file-{i}": StoredFile(size=10**6, sha256="a" * 64) for i in range(8)}
    assessments = [
        assess(BENCHMARKS, VerdictPolicy(), {b.name: [build.paired(lost, 100)] for b in BENCHMARKS})
        for lost in range(100, 200)
    ]
    with workspace.db.write() as session:
        target = build.target(benchmarks=BENCHMARKS)
        cost = PlannerInput(target, build.structure()).cost(Recipe(format="fp8"))
        search = SearchRow(
            fingerprint="", source=SOURCE, target=target, model="", owner="", state="finished"
        )
        session.add(search)
        session.flush()
        candidates = [
            {
                "search_id": search.id,
                "identity": str(i),
                "name": f"Recipe {i}",
                "selection": "autoquantize" if i else "baseline",
                "reason": "Generated for this measurement.",
                "recipe": Recipe(format="fp8"),
                "coverage": {"W4A16 NVFP4": 0.5, "FP8": 0.5},
                "active_bytes": 10**9 - i,
                "bits": 6.25,
                "estimate": 10**9 - i,
                "cost": cost,
                "setup": BuildSettings(calibration=target.calibration),
                "checkpoint": Checkpoint(
                    folder=str(i), files=files, findings=(), calibration_tokens=1
                ),
                "assessment": assessments[i % len(assessments)],
                "evidence_version": "e" * 64,
            }
            for i in range(size)
        ]
        ids = session.scalars(insert(CandidateRow).returning(CandidateRow.id), candidates).all()
        job = {"search_id": search.id, "title": "A step", "state": "succeeded"}
        job["request"] = ProfileRequest(source=SOURCE)
        rows = [job | {"candidate_id": i, "kind": k} for i in ids for k in ("quantize", "evaluate")]
        session.execute(insert(JobRow), rows)
        return search.id


def fill_mlflow(url: str, experiment: int, candidates: list[schemas.Candidate]) -> None:
    """Store each candidate as an MLflow run, with 8 parameters and 6 figures per benchmark."""
    kept = {"selection", "reason", "coverage", "bits", "active_bytes", "checkpoint_path", "verdict"}
    runs, params, metrics = [], [], []
    for candidate in candidates:
        run = uuid.uuid4().hex
        runs.append(
            (run, candidate.name, "UNKNOWN", "FINISHED", 0, "active", "runs", "", experiment)
        )
        values = candidate.model_dump(include=kept | {"checkpoint_digest"})
        params += [(key, str(value), run) for key, value in values.items()]
        for r in candidate.benchmarks:
            low, high = r.interval_pp
            figures = {"baseline": r.baseline, "score": r.score, "drop": r.drop_pp, "n": r.n}
            figures |= {"low": low, "high": high}
            metrics += [
                (f"{r.name}/{key}", value, 0, 0, False, run) for key, value in figures.items()
            ]
    tables: dict[str, list[Any]] = {
        "runs (run_uuid, name, source_type, status, start_time, lifecycle_stage, artifact_uri, "
        "user_id, experiment_id)": runs,
        "params (key, value, run_uuid)": params,
        "latest_metrics (key, value, timestamp, step, is_nan, run_uuid)": metrics,
    }
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        for table, rows in tables.items():
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


def read_mlflow(client: httpx2.Client, experiment: str, page_size: int) -> int:
    count, query = 0, {"experiment_ids": [experiment], "max_results": page_size}
    while True:
        page = client.post("/api/2.0/mlflow/runs/search", json=query).raise_for_status().json()
        count += sum(len(run["data"]["metrics"]) == 30 for run in page.get("runs", []))
        if not page.get("next_page_token"):
            return count
        query["page_token"] = page["next_page_token"]


def median_seconds(readers: list[Callable[[], int]], expected: int) -> list[float]:
    """Return each reader's median time. The readers take turns, after one round of warming up."""
    times: list[list[float]] = [[] for _ in readers]
    for _ in range(REPEATS + 1):
        for reader, taken in zip(readers, times, strict=True):
            started = time.perf_counter()
            assert reader() == expected
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times]


def measure(
    workspace: Workspace, ours: httpx2.Client, peer: httpx2.Client, url: str, size: int
) -> str:
    search_id = fill_quantfront(workspace, size)
    queries: list[object] = []
    event.listen(workspace.db.engine, "before_cursor_execute", lambda *sent: queries.append(sent))
    candidates = search_queries.get_search(workspace, search_id).candidates
    count = len(queries)
    created = peer.post("/api/2.0/mlflow/experiments/create", json={"name": str(size)})
    experiment = created.json()["experiment_id"]
    fill_mlflow(url, int(experiment), candidates)
    del candidates
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("ANALYZE")
    own, *theirs = median_seconds(
        [
            lambda: len(ours.get(f"/api/v1/searches/{search_id}").json()["candidates"]),
            lambda: read_mlflow(peer, experiment, 1000),
            lambda: read_mlflow(peer, experiment, 50_000),
        ],
        size,
    )
    best = min(theirs)
    each = f"{own / size * 1e6:.0f} µs"
    return f"| {size:,} | {count} | {own:.3f} s | {each} | {best:.3f} s | {best / own:.1f}× |"


def main(mlflow: str) -> None:
    with servers.Postgres() as postgres, tempfile.TemporaryDirectory() as home:
        own_url, peer_url = postgres.new_database(), postgres.new_database()
        workspace = Workspace(Settings(home=Path(home), database_url=own_url))
        users.add_user(workspace, "reader", "viewer", uuid.uuid4().hex)
        own = {"QUANTFRONT_HOME": home, "QUANTFRONT_DATABASE_URL": own_url}
        track = [mlflow, "server", "--backend-store-uri", peer_url, "--workers", "1"]
        track += ["--no-serve-artifacts", "--default-artifact-root", home]
        alone = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with (
            server([QUANTFRONT, "serve"], own) as (ours, _),
            server(track, alone, "/health") as (peer, _),
        ):
            ours.headers["Authorization"] = f"Bearer {users.create_token(workspace, 'reader')}"
            print(f"MLflow {peer.get('/version').text}")
            print("| Candidates | Queries | Quantfront | Each | MLflow | Ratio |")
            for size in SIZES:
                print(measure(workspace, ours, peer, peer_url, size), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
