import json

import pytest
from typer.testing import CliRunner

from quantfront.cli.main import app


@pytest.fixture
def inspect(tmp_path_factory):
    """The command's JSON, with its exit code and its errors by code."""
    home = tmp_path_factory.mktemp("home") / "none"

    def run(path, runtime="vllm", *options):
        arguments = ["inspect", str(path), "--runtime", runtime, *options]
        environment = {"QUANTFRONT_HOME": str(home)}
        words = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        result = CliRunner().invoke(app, [*arguments, "--json"], env=environment)
        assert (words.exit_code, home.exists()) == (result.exit_code, False)
        if result.exit_code == 2:
            return {"exit": 2, "message": result.stderr}
        found = json.loads(result.stdout)
        assert result.exit_code == int(not found["ok"])
        by_severity = {
            f"{severity}s": {f["code"]: f for f in found["findings"] if f["severity"] == severity}
            for severity in ("error", "warning")
        }
        return found | by_severity | {"exit": result.exit_code, "words": words.stdout}

    return run
