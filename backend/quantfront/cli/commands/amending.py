"""The commands that rename, amend and clone a search."""

from typing import Annotated, Any

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import SEARCHES_PANEL, command
from quantfront.cli.following import Following
from quantfront.cli.options import (
    Detach,
    DryRun,
    Json,
    MemoryCap,
    Reason,
    RequestKey,
    SearchId,
    SearchName,
    Timeout,
)

app = typer.Typer()


@command(app, panel=SEARCHES_PANEL)
def rename(
    backend: Backend,
    search: SearchId,
    name: Annotated[str, typer.Argument(help="The new name. An empty one removes the name.")],
    as_json: Json = False,
) -> None:
    """Give a search a name."""
    from quantfront.cli.output.searches import print_heading
    from quantfront.cli.output.terminal import report

    backend.api.rename(search, name)
    report(backend.api.search(search), as_json, print_heading)


@command(app, panel=SEARCHES_PANEL)
def amend(
    backend: Backend,
    search: SearchId,
    limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PP", help="A new limit for all benchmarks, or for one. Repeatable."
        ),
    ] = None,
    length_limit: Annotated[
        float | None, typer.Option(help="How much longer answers may be, in percent.")
    ] = None,
    add: Annotated[
        list[str] | None,
        typer.Option(
            metavar="BENCHMARK",
            help="A benchmark as in a spec: a name, a file, or '{name: gsm8k, limit: 2}'. "
            "Repeatable.",
        ),
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A benchmark to remove. Repeatable.")
    ] = None,
    candidates: Annotated[
        int | None, typer.Option(help="How many candidates the planner may propose in all.")
    ] = None,
    worker_minutes: Annotated[
        str | None, typer.Option(metavar="MINUTES", help="The budget of worker time, or none.")
    ] = None,
    reason: Reason = "",
    dry_run: DryRun = False,
    detach: Detach = False,
    key: RequestKey = None,
    timeout: Timeout = None,
    as_json: Json = False,
    memory_gb: MemoryCap = None,
) -> None:
    """Change a search's limits, benchmarks or budget, and run it on.

    Its work is reused, and its verdicts are judged again. The exit codes are those of `wait`.
    """
    from quantfront import schemas
    from quantfront.cli.output.amendments import describe_amendment, print_amendment
    from quantfront.cli.output.terminal import report, say
    from quantfront.interop.spec_file import read_spec
    from quantfront.services.validation import parse

    following = Following(backend, detach, timeout, memory_gb)
    budget: dict[str, object] = {} if candidates is None else {"candidates": candidates}
    if worker_minutes is not None:
        budget["worker_minutes"] = None if worker_minutes.lower() == "none" else worker_minutes
    given = _limits(limit or []) | {
        "length_limit": length_limit,
        "add": [read_spec(each, "--add") if each.startswith("{") else each for each in add or []],
        "remove": remove,
        "budget": budget,
        "reason": reason,
    }
    new = parse(schemas.NewAmendment, given, "amendment")
    new = new.model_copy(update={"add": backend.readable_benchmarks(new.add)})
    changes = new.model_dump(mode="json", exclude_unset=True)
    if dry_run:
        report(backend.api.preview_amendment(search, changes), as_json, print_amendment)
        return
    amendment = backend.api.amend(search, changes, key=key)
    for line in describe_amendment(amendment):
        say(line)
    result, code = following.follow(search, as_json)
    is_refused = any(each.id == amendment.id and each.state == "refused" for each in result.history)
    raise typer.Exit(exit_codes.BAD_INPUT if is_refused else code)


@command(app, panel=SEARCHES_PANEL)
def clone(
    backend: Backend,
    search: SearchId,
    name: SearchName = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A key of the spec to change, as in gpu=B200 or budget.candidates=4. Repeatable.",
        ),
    ] = None,
    recipes: Annotated[
        bool, typer.Option(help="Copy the recipes and checkpoints that people added.")
    ] = True,
    detach: Detach = False,
    key: RequestKey = None,
    timeout: Timeout = None,
    as_json: Json = False,
    memory_gb: MemoryCap = None,
) -> None:
    """Run a new search with another's model, benchmarks and calibration.

    The exit codes are those of `wait`.
    """
    following = Following(backend, detach, timeout, memory_gb)
    keys = _spec_keys(changes or [])
    mode = keys.pop("mode", None)
    started = backend.api.clone(search, keys, name=name, mode=mode, recipes=recipes, key=key)
    following.announce(started)
    following.finish(started.id, as_json)


def _limits(entries: list[str]) -> dict[str, Any]:
    """Read `--limit PP` and `--limit NAME=PP` as an amendment's `limit` and `limits`."""
    by_name = {name: value for name, _, value in (each.rpartition("=") for each in entries)}
    if len(by_name) < len(entries):
        raise typer.BadParameter("A limit is given twice.", param_hint="--limit")
    return {"limit": by_name.pop("", None), "limits": by_name}


def _spec_keys(entries: list[str]) -> dict[str, Any]:
    """Read each KEY=VALUE, where the value is YAML and dots in the key lead into a section."""
    from quantfront import schemas
    from quantfront.interop.spec_file import read_spec
    from quantfront.services.specs.previews import convert

    keys: dict[str, Any] = {}
    for entry in entries:
        path, equals, text = entry.partition("=")
        *sections, last = path.strip().split(".")
        if not (equals and last):
            raise typer.BadParameter(f"'{entry}' is not KEY=VALUE.", param_hint="--set")
        section = keys
        for name in sections:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise typer.BadParameter(f"{name} is given twice.", param_hint="--set")
        if last in section:
            raise typer.BadParameter(f"{path} is given twice.", param_hint="--set")
        section[last] = read_spec(f"value: {text}", f"--set {path}")["value"]
    return convert(schemas.SpecInOneForm(spec=keys)).spec  # refuses what JSON cannot hold
