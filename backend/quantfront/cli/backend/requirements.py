"""Refuse a job that a single user's machine cannot run. A team's workers may yet take any job."""

from quantfront import server_commands
from quantfront.cli.extras import NO_WORKER_HERE, can_run_jobs
from quantfront.core.deployment.runtimes import RUNTIMES, RuntimeName
from quantfront.services.errors import InvalidInput
from quantfront.services.workspace import Workspace


def require_worker(workspace: Workspace) -> None:
    if not (workspace.is_team or can_run_jobs()):
        raise InvalidInput(NO_WORKER_HERE)


def require_runtime(workspace: Workspace, runtime: RuntimeName, advice: str) -> None:
    """Refuse a job that starts an inference server which this machine does not have."""
    is_missing = runtime in server_commands.COMMANDS and not server_commands.can_start(runtime)
    if is_missing and not workspace.is_team:
        cause = server_commands.why_cannot_start(runtime, RUNTIMES[runtime].label)
        raise InvalidInput(f"{cause} {advice}")
