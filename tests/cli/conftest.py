"""Fixtures that run each command on the local backend, and again through a server."""

import json
from contextlib import nullcontext

import pytest

from quantfront.cli import server
from tests.support.scripted import Scripted


@pytest.fixture
def served(app, workspace, monkeypatch):
    """Call this for a block in which the tests' shared application is served on loopback."""
    monkeypatch.setattr(server, "build_app", lambda _: app)
    return lambda: server.serving(workspace, "127.0.0.1", [0])


@pytest.fixture(params=["local", "http"])
def address(request, workspace, served, inline_jobs, monkeypatch):
    """The server's URL, or None for the local backend. Both use the same workspace."""
    inline_jobs(Scripted())
    workspace.settings.endpoints["staging"] = "http://127.0.0.1:1"
    monkeypatch.setenv("QUANTFRONT_ENDPOINTS", "staging=http://127.0.0.1:1")
    with served() if request.param == "http" else nullcontext() as url:
        yield url


@pytest.fixture
def invoke(cli, address, tmp_path, monkeypatch):
    """Runs a command on either backend, and checks its exit code."""

    def run(*arguments, exits=0, typed=None):
        result = cli(*arguments, *(("--server", address) if address else ()), typed=typed)
        assert result.exit_code == exits, result.output
        assert not (tmp_path / "unused").exists()
        return result

    if address:  # so that a command that fell back on the local backend would be noticed
        monkeypatch.setenv("QUANTFRONT_HOME", str(tmp_path / "unused"))
    return run


@pytest.fixture
def run(invoke):
    """Like `invoke`, with `--json`. Returns what the command printed."""
    return lambda *arguments, **options: json.loads(invoke(*arguments, "--json", **options).stdout)


@pytest.fixture
def spec_file(spec, tmp_path):
    """Writes the scripted spec with some changes, and returns the file."""

    def write(**changes):
        (tmp_path / "spec.yaml").write_text(json.dumps(spec | changes))
        return tmp_path / "spec.yaml"

    return write
