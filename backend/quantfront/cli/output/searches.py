"""Print a search's candidates and its recommendation."""

from quantfront import schemas
from quantfront.cli.output.candidate_table import print_candidate_table, unscored
from quantfront.cli.output.terminal import report, say, write
from quantfront.core.states import ACTIVE
from quantfront.core.units import duration, moment
from quantfront.services.reports import wording


def report_search(search: schemas.Search, as_json: bool) -> None:
    """Print a search as text, or as JSON with its headline on standard error."""
    if as_json:
        say(search.headline)
    report(search, as_json, print_search)


def print_heading(search: schemas.Search) -> None:
    name = f", {search.name}," if search.name else ""
    write(f"Search {search.id}{name} is {search.state}, in {search.mode} mode.")


def print_heading_and_search(search: schemas.Search) -> None:
    print_heading(search)
    write(f"Model: {search.model}")
    write(f"Started by {search.owner} on {moment(search.created_at)}.")
    if search.cloned_from:
        write(f"It is a clone of search {search.cloned_from}.")
    print_search(search)
    for job in search.jobs:
        if job.state in ACTIVE:
            write(f"{job.title}: {job.state}. {job.stuck or job.waiting or job.message}".strip())
    if left := search.time_left:
        write(f"About {duration(left.seconds)} left. {left.covers}")


def print_search(search: schemas.Search) -> None:
    if search.candidates:
        print_candidate_table(search)
    for candidate in search.candidates:
        why_unscored = candidate.verdict_reason if unscored(candidate) else ""
        if reasons := f"{candidate.reason} {why_unscored}".strip():
            write(f"#{candidate.id}: {reasons}")
    if search.candidates and search.mode != "track":
        write(f"Calibration: {search.target.calibration.describe()}.")
    if search.ranking and search.candidates:
        write(search.ranking.reason)
    for amendment in search.history:
        write(amendment.summary)
    write(search.headline)
    if search.promoted and search.awaits:  # such as a promotion that no longer passes
        write(search.awaits)
    if search.state == "finished":
        write(search.stop_reason or "")
    for candidate in search.candidates:
        if candidate.id == search.best_so_far:
            label, meaning = wording.certainty(candidate)
            write(f"{label}. {meaning}")
            if formats := wording.formats_of(candidate):
                write(f"Formats: {formats}")
            if candidate.checkpoint_path:
                write(f"Checkpoint: {candidate.checkpoint_path}")
            if candidate.files_problem:
                write(f"Error: {candidate.files_problem}")
            for finding in candidate.findings:
                write(f"Note: {finding.message}")
    for finding in search.findings:
        write(f"Note: {finding.message}")
