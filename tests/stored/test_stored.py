"""A database from each format version still opens whole. Never regenerate these files."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from quantfront.services import reading, recipes, steering
from quantfront.services.actors import local_user
from quantfront.services.requests import NewCandidate
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.models import Row


@pytest.mark.parametrize("version", ["0001"])
def test_an_earlier_database_opens(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "quantfront.db")) as database:
        database.executescript(Path(__file__).with_name(f"{version}.sql").read_text("utf-8"))
    workspace = Workspace(Settings(home=tmp_path))
    with workspace.db.read() as session:  # this parses every stored JSON value
        rows = {
            table.name: session.execute(select(table)).all() for table in Row.metadata.sorted_tables
        }
    assert [len(rows[name]) for name in ("candidates", "rounds", "decisions")] == [6, 7, 1]
    search = reading.get_search(workspace, 1)
    best = reading.get_candidate(workspace, search.recommended)
    assert (search.promoted, search.tags, search.state) == (best.id, ["kept"], "finished")
    assert (best.verdict, best.confirmed, best.benchmarks[0].n) == ("pass", True, 8000)
    assert (best.cost, best.stage, best.setup.algorithm) == (best.active_bytes, "started", "max")
    assert "quant_cfg" in recipes.get_modelopt_recipe(workspace, best.id)
    repeat = steering.add_candidate(workspace, local_user(), 1, NewCandidate(recipe="fp8"))
    assert (repeat.repeat, repeat.candidate_id) == (True, 2)
