"""The manual's own commands, run as they stand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from quantfront import schemas
from quantfront.services.accounts import users
from quantfront.services.actors import local_user
from quantfront.services.candidates import decisions
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.searches import lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from tests.support.scripted import Scripted
from tests.support.servers import program
from tests.support.workers import drain

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / name).read_text("utf-8") for name in ("operations.md", "storage.md"))


def follow_manual(title, folder, database_url):
    script = re.search(rf"```sh\n# {title}\n(.*?)```", MANUAL, re.DOTALL)[1]
    tools = os.pathsep.join(str(Path(program(name)).parent) for name in ("pg_dump", "rsync"))
    environment = os.environ | {
        "PATH": os.pathsep.join([tools, str(Path(sys.executable).parent), os.environ["PATH"]]),
        "QUANTFRONT_HOME": str(folder / "home"),
        "QUANTFRONT_DATABASE_URL": database_url or "",
    }
    subprocess.run(["sh", "-e", "-c", script], cwd=folder, env=environment, check=True)


@pytest.mark.parametrize("database", ["SQLite", "Postgres", "a bucket"])
def test_a_restored_service_has_everything_and_goes_on(
    request, tmp_path, spec, monkeypatch, database
):
    def open_empty_or_restored(url):
        return Workspace(
            Settings(home=tmp_path / "home", database_url=url, allowed_paths=str(tmp_path))
        )

    def new_url():
        if database == "a bucket":
            monkeypatch.setenv("QUANTFRONT_ARTIFACTS", request.getfixturevalue("s3").new_url())
        return None if database == "SQLite" else request.getfixturevalue("postgres").new_database()

    workspace = open_empty_or_restored(url := new_url())
    users.add_user(workspace, "first", "admin", "a long password")
    token = users.create_token(workspace, "first")
    for most in (100, 6):
        lifecycle.create(workspace, local_user(), parse_spec(spec))
        drain(workspace, Scripted(), most)
    before = search_queries.get_search(workspace, 1)
    first_address = workspace.artifacts.address
    workspace.db.engine.dispose()

    follow_manual(f"Back up {database}", tmp_path, url)
    shutil.rmtree(tmp_path / "home")
    follow_manual(f"Restore {database}", tmp_path, url := new_url())

    workspace = open_empty_or_restored(url)
    expected = before.model_dump_json().replace(first_address, workspace.artifacts.address)
    assert search_queries.get_search(workspace, 1).model_dump_json() == expected
    assert users.authenticate(workspace, token, "bearer").name == "first"
    best = candidate_queries.get_candidate(workspace, before.recommended)
    promote = schemas.NewDecision(action="promote", evidence=best.evidence)
    decisions.decide(workspace, local_user(), best.id, promote)
    drain(workspace, Scripted())
    assert search_queries.get_search(workspace, 2).headline == before.headline
    workspace.db.engine.dispose()
