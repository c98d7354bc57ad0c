import json
import signal

import pytest
from typer.testing import CliRunner

from quantfront.cli.main import app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTFRONT_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False
    )


@pytest.fixture
def compare(cli):
    """The JSON with the exit code, or for bad input the message."""

    def run(*arguments):
        done = cli("compare", *arguments, "--json")
        if done.exit_code == 2:
            return " ".join(done.stderr.split())
        return json.loads(done.stdout) | {"exit": done.exit_code}

    return run
