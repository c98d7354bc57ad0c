"""The exit codes that all commands share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quantfront import schemas

SUCCESS = 0
FAILURE = 1
BAD_INPUT = 2  # also when the database or a server cannot be reached
UNDECIDED = 3
INCOMPARABLE = 4
JOB_FAILED = 5
TIMED_OUT = 124  # as the `timeout` program has it
INTERRUPTED = 130

BY_VERDICT = {
    "pass": SUCCESS,
    "fail": FAILURE,
    "undecided": UNDECIDED,
    "incomparable": INCOMPARABLE,
}


def of_search(search: "schemas.Search") -> int:
    """Return the exit code for a search that a command has followed as far as it goes."""
    if search.recommended is not None:
        return SUCCESS
    if search.state in ("waiting", "paused"):
        return UNDECIDED
    if search.state == "failed":
        return JOB_FAILED
    verdicts = {candidate.verdict for candidate in search.candidates} - {None}
    if "undecided" in verdicts:
        return UNDECIDED
    return INCOMPARABLE if verdicts == {"incomparable"} else FAILURE


def of_job_without_result(job: "schemas.Job") -> int:
    """Return the exit code for a job that did not succeed: it failed, or it could not be run."""
    return JOB_FAILED if job.state == "failed" else FAILURE
