"""Open the workspace that this machine's settings name, and run its jobs in the background."""

from contextlib import AbstractContextManager

from alembic.util import CommandError
from pydantic import ValidationError
from sqlalchemy import exc

from quantfront.cli.extras import can_run_jobs, how_to_install
from quantfront.services.errors import InvalidInput
from quantfront.services.jobs.reconciler import reconciling
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront_worker.jobs.local import local_worker, previewing

DATABASE_URL_FORM = "QUANTFRONT_DATABASE_URL must look like postgresql://user:password@host/name."


def read_settings() -> Settings:
    """Read the settings from the environment. Raises InvalidInput that names a wrong variable."""
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"QUANTFRONT_{str(fault['loc'][0]).upper()}: {cause}.") from None


def has_workspace() -> bool:
    """Return True if a database URL is set, or the SQLite file already exists."""
    settings = read_settings()
    return bool(settings.database_url) or settings.embedded_database.exists()


def open_workspace() -> Workspace:
    """Open the database and artifact store, creating or migrating the database as needed.

    Raises InvalidInput, with how to fix the problem, if they cannot be opened.
    """
    settings = read_settings()
    try:
        return Workspace(settings)
    except OSError as error:
        message = (
            f"Cannot use {error.filename or settings.home}: {error.strerror}. Set "
            f"QUANTFRONT_HOME{' or QUANTFRONT_ARTIFACTS' if settings.artifacts else ''}."
        )
    except (exc.ArgumentError, ValueError) as error:
        if isinstance(error, ValidationError) or not settings.database_url:
            raise
        message = DATABASE_URL_FORM
    except ModuleNotFoundError:
        message = f"Postgres and Redis need the team extra. {how_to_install('team')}"
    except CommandError:
        message = "The database was made by a newer Quantfront. Upgrade this one."
    raise InvalidInput(message)


def background_work(
    workspace: Workspace,
    search_id: int | None = None,
    job_id: int | None = None,
    *,
    memory_gb: float | None = None,
) -> AbstractContextManager[object]:
    """Keep jobs moving until the block ends: all of them, one search's, or a single job.

    For a single user this process runs the jobs, each within `memory_gb` if that is given. In team
    mode it leaves them to the workers.
    """
    if workspace.settings.slurm and can_run_jobs() and not (search_id or job_id):
        return previewing(workspace)
    if workspace.is_team or not can_run_jobs():
        return reconciling(workspace)
    return local_worker(workspace, search_id, job_id=job_id, memory_gb=memory_gb)
