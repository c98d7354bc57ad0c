"""Show the progress of a search or a job on standard error, by polling it."""

import math
import time
from collections.abc import Callable

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from quantfront import schemas
from quantfront.cli.output.hints import command_line
from quantfront.cli.output.terminal import say, standard_error, without_controls
from quantfront.core.states import ACTIVE
from quantfront.core.units import duration
from quantfront.services.reports import wording

# Findings that are printed as soon as they appear, since the user may want to stop and fix them.
_EARLY_WARNINGS = ("benchmark-too-small", "baseline-not-reused")
_TIME_LEFT_SECONDS = 300  # how often the time left gets a line of its own, which a log keeps


def deadline_after(seconds: float | None) -> float:
    """Return the time of `time.monotonic` at which a timeout ends. None never ends."""
    return math.inf if seconds is None else time.monotonic() + seconds


def follow_search(
    read: Callable[[], schemas.Search], wait_if_stuck: bool = True, deadline: float = math.inf
) -> schemas.Search:
    """Show progress until the search stops running or `deadline` comes, and return the search.

    Without `wait_if_stuck`, also return once no worker can take any of the remaining jobs.
    """
    search = read()
    news = _News(search)
    with _progress_bar() as bar:
        task = bar.add_task("", total=1)
        while True:
            news.tell_results(search)
            if search.state != "running" or time.monotonic() >= deadline:
                return search
            news.tell_outlook(search)
            # A running search briefly has no active job, until the planner queues the next one.
            active = [job for job in search.jobs if job.state in ACTIVE]
            if not wait_if_stuck and active and all(job.stuck for job in active):
                return search
            job = next((job for job in active if job.state == "running"), None)
            status = f"{job.title}: {job.message}" if job else "Waiting for a free worker"
            if left := search.time_left:
                status += f" (about {duration(left.seconds)} left for the known jobs)"
            done = min(job.progress, 0.99) if job else 0
            bar.update(task, description=without_controls(status), completed=done)
            now = time.monotonic()
            time.sleep(max(min(_poll_seconds(now - news.started), deadline - now), 0))
            search = read()


class _News:
    """Prints what has changed in a search between two polls, each thing once."""

    def __init__(self, search: schemas.Search) -> None:
        self.started = time.monotonic()
        done = [job for job in search.jobs if job.state == "succeeded"]
        if done:
            say(f"Resuming, with {len(done)} of its jobs already done.")
        self._ended = {job.id for job in done}
        self._introduced = {job.candidate_id for job in done}
        self._notes: set[str] = set()
        self._best: int | None = None
        self._delay: str | None = None
        self._told_time_at = -math.inf

    def tell_results(self, search: schemas.Search) -> None:
        """Print the jobs that ended, the candidates that began, a new best pass, and warnings."""
        for job in search.jobs:
            if job.id not in self._ended and job.state not in ACTIVE:
                self._ended.add(job.id)
                minutes, seconds = divmod(round(time.monotonic() - self.started), 60)
                say(f"{minutes:3d}:{seconds:02d}  {_outcome(search, job)}")
        if search.state == "running":  # once it has ended, its table has all of this
            for candidate in search.candidates[1:]:
                if candidate.id not in self._introduced and candidate.stage == "started":
                    self._introduced.add(candidate.id)
                    say(f"Trying #{candidate.id}, {candidate.name}. {candidate.reason}")
            if search.best_so_far not in (None, self._best):
                self._best = search.best_so_far
                say(_best_so_far(search))
        notes = [f"{f.message} {f.fix}" for f in search.findings if f.code in _EARLY_WARNINGS]
        notes += [job.placement for job in search.jobs if job.state == "running" and job.placement]
        for note in notes:
            if note not in self._notes:
                self._notes.add(note)
                say(f"Note: {note}")

    def tell_outlook(self, search: schemas.Search) -> None:
        """Print what holds a running search up, and now and then its time left."""
        delay = next((job.stuck for job in search.jobs if job.stuck), None)
        if not (delay or any(job.state == "running" for job in search.jobs)):
            delay = next((job.waiting for job in search.jobs if job.waiting), None)
        if delay and delay != self._delay:
            self._delay = delay
            say(delay)
        left, now = search.time_left, time.monotonic()
        if left and now - self._told_time_at > _TIME_LEFT_SECONDS:
            self._told_time_at = now
            say(f"About {duration(left.seconds)} left. {left.covers}")


def follow_job(read: Callable[[], schemas.Job], wait_if_stuck: bool = True) -> schemas.Job:
    """Print each new message of a job until it ends, and return the job.

    Without `wait_if_stuck`, also return once no worker can take the job.
    """
    job, last_message = read(), ""
    while job.state in ACTIVE and (wait_if_stuck or not job.stuck):
        message = job.stuck or job.waiting or job.message
        if message and message != last_message:
            say(message)
            last_message = message
        time.sleep(0.5)
        job = read()
    return job


def _poll_seconds(elapsed: float) -> float:
    """Wait from 1 to 3 seconds, longer as a search goes on: each poll takes CPU time from it."""
    return min(1 + elapsed / 60, 3)


def _progress_bar() -> Progress:
    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        console=standard_error,
        transient=True,
        refresh_per_second=2,  # redrawing more often slows a search on a small machine
        disable=not standard_error.is_terminal,
    )


def _best_so_far(search: schemas.Search) -> str:
    best = next(each for each in search.candidates if each.id == search.best_so_far)
    return (
        f"Best so far: #{best.id}, {best.name}, at {search.target.describe(best.cost or 0)}: "
        f"{wording.verdict_of(best)}. To stop here, run: {command_line(f'promote {best.id}')}"
    )


def _outcome(search: schemas.Search, job: schemas.Job) -> str:
    """Describe how a job ended in one line, with its candidate's verdict if it gave one."""
    if job.state != "succeeded":
        return f"{job.title}: {job.state}. {job.message}"
    candidate = next((c for c in search.candidates if c.id == job.candidate_id), None)
    if candidate and candidate.fault in ("checkpoint", "recipe"):
        return f"{job.title}: {candidate.verdict_reason}"
    if job.kind == "evaluate" and candidate and candidate.verdict:
        return f"{job.title}: {wording.verdict_of(candidate)}. {candidate.verdict_reason}"
    if job.kind == "evaluate" and candidate and candidate.screened_out:
        return f"{job.title}: {candidate.verdict_reason}"
    return f"{job.title}: done."
