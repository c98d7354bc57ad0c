"""The client and `--help` load no library that only the server or a worker needs."""

import subprocess
import sys

import pytest

SERVER_SIDE = {"scipy", "sqlalchemy", "fastapi", "torch", "quantfront.services"}
HELP = "from quantfront.cli.main import app; app(['--help'], standalone_mode=False)"


@pytest.mark.parametrize(
    ("code", "needed", "unwanted"),
    [
        ("import quantfront.client", "httpx2", SERVER_SIDE | {"huggingface_hub"}),
        (HELP, "typer", SERVER_SIDE | {"numpy", "quantfront.schemas"}),
    ],
    ids=["client", "help"],
)
def test_only_light_libraries_are_loaded(code, needed, unwanted):
    program = f"{code}; import sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.splitlines()[-1].split())
    assert needed in loaded
    assert loaded & unwanted == set()
