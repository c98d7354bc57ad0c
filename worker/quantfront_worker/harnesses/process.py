"""Start a harness's driver script in the Python that has that harness.

All that a user typed travels in a JSON file, so none of it is on a command line.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from quantfront.core.evaluation.harness import HarnessTask
from quantfront.interop.errors import ComputationError, FormatError
from quantfront.redaction import endpoint_key_variable

_DRIVERS = Path(__file__).parent / "drivers"
_MESSAGE_CHARS = 1000
# Quantfront's variables hold secrets, and the others would change what a harness runs or imports.
_WITHHELD = ("QUANTFRONT_", "INSPECT_", "NEL_", "PYTHONPATH")


def python_variable(task: HarnessTask) -> str:
    """The variable in which an operator names the Python that has the task's harness."""
    return f"QUANTFRONT_{task.harness.name.upper()}_PYTHON"


def api_key(endpoint: str) -> str:
    """The key that this worker's operator gave for a listed endpoint, if any."""
    return os.environ.get(endpoint_key_variable(endpoint), "").strip() if endpoint else ""


def drive(
    task: HarnessTask, request: dict[str, Any], folder: Path, endpoint: str = ""
) -> dict[str, Any]:
    """Run the driver on a request in an empty folder, and return its description of the task.

    `endpoint` names the model's server, if the operator listed it.
    The driver stays in the step's process group, so it is killed with the job.
    """
    (folder / "request.json").write_text(json.dumps(request))
    python = shlex.split(os.environ.get(python_variable(task), "")) or [sys.executable]
    script = _DRIVERS / f"{task.harness.name}_driver.py"
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_WITHHELD)}
    # Inspect's response cache would give a candidate the baseline's answers.
    environment["INSPECT_CACHE_DIR"] = str(folder / "cache")
    environment["QUANTFRONT_MODEL_KEY"] = api_key(endpoint)
    environment["QUANTFRONT_JUDGE_KEY"] = api_key(
        task.harness.judge.endpoint if task.harness.judge else ""
    )
    unusable = (
        f"{task.tool} did not start. The operator installs it, and sets {python_variable(task)} "
        "on this worker to the Python that has it."
    )
    try:
        process = subprocess.Popen(
            [*python, str(script), str(folder)],
            cwd=Path(task.file).parent if task.file else folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise FormatError(f"{unusable} {error}") from error
    last_line = ""
    with process:
        try:
            for last_line in process.stdout or ():
                print(last_line, end="")
        except BaseException:
            process.kill()
            raise
    description, failure = folder / "description.json", folder / "error.txt"
    if process.returncode == 0:
        described: dict[str, Any] = json.loads(description.read_text())
        return described
    if failure.exists():
        reason = failure.read_text()[:_MESSAGE_CHARS]
    elif description.exists() or process.returncode < 0:
        reason = f"Its process ended with status {process.returncode}."
    else:
        raise FormatError(f"{unusable} {last_line.strip()[:_MESSAGE_CHARS]}")
    if description.exists():
        raise ComputationError(f"{task.tool} failed while it ran {task.label}. {reason}")
    raise FormatError(f"{task.tool} cannot load {task.label}. {reason}")
