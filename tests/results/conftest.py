import json

import pytest


@pytest.fixture
def compare(cli):
    """The JSON with the exit code, or for bad input the message."""

    def run(*arguments):
        done = cli("compare", *arguments, "--json")
        if done.exit_code == 2:
            return " ".join(done.stderr.split())
        return json.loads(done.stdout) | {"exit": done.exit_code}

    return run
