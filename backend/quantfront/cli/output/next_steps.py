"""Tell the user which commands take a search on from where it stands."""

from collections.abc import Iterator

from quantfront import schemas
from quantfront.cli.output.hints import command_line
from quantfront.cli.output.terminal import say


def say_next_steps(search: schemas.Search) -> None:
    for step in _steps(search):
        say(step)
    if search.state == "running":
        say(f"To see the search to its end, run: {command_line(f'wait {search.id}')}")


def _steps(search: schemas.Search) -> Iterator[str]:
    for job in search.jobs:
        if job.state == "failed" and not job.retry_obstacle:
            yield f"{job.title} failed. To see why, run: {command_line(f'log {job.id}')}"
    if search.resumable:
        yield f"To go on with the search, run: {command_line(f'resume {search.id}')}"
    proposed = [f"#{each.id}" for each in search.candidates if each.stage == "proposed"]
    if proposed and search.state != "cancelled":
        approve, dismiss = command_line("approve ID"), command_line("dismiss ID")
        yield f"For {', '.join(proposed)}, run: {approve}, or {dismiss}"
    for each in search.candidates:
        if search.state == "waiting" and each.awaits_imports and each.decision != "rejected":
            command = command_line(f"import {search.id} RESULTS --candidate {each.id}")
            yield f"When #{each.id} is scored on {', '.join(each.awaits_imports)}, run: {command}"
    lacks_figures = any(each.verdict == "pass" and each.cost is None for each in search.candidates)
    if search.state == "waiting" and lacks_figures:
        yield f"To report what you measured, run: {command_line('figures ID NAME=NUMBER')}"
    best = next((each for each in search.candidates if each.id == search.recommended), None)
    if best and not search.promoted:
        yield f"To promote #{best.id}, run: {command_line(f'promote {best.id}')}"
        if best.unverified:
            yield f"Add --acknowledge to accept what is unverified: {', '.join(best.unverified)}."
