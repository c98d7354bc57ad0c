"""Check what Quantfront needs on this machine, and say how to fix each. Nothing is changed."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, requires, version
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import typer
from packaging.requirements import Requirement
from pydantic import BaseModel
from sqlalchemy import exc

from quantfront.cli import setup, terminal
from quantfront.core.units import format_bytes
from quantfront.redaction import redact
from quantfront.settings import Settings
from quantfront.store.database import OUTAGE, Database
from quantfront_worker.jobs.devices import visible_gpus

_ROOM_BYTES = 5_000_000_000  # the demo and a little more
_CUDA_SECONDS = 120

Status = Literal["ok", "warning", "error"]
Found = tuple[Status, str, str]


class Check(BaseModel):
    name: str
    status: Status
    message: str
    fix: str


class Checkup(BaseModel):
    ok: bool
    checks: list[Check]


def doctor(as_json: bool) -> None:
    settings = setup.read_settings()
    found = {
        "versions": _versions(),
        "worker": _worker(),
        "gpu": _gpu(),
        "disk": _disk(settings),
        "database": _database(settings),
        "broker": _broker(settings),
    }
    checks = [
        Check(name=name, status=status, message=redact(message), fix=fix)
        for name, (status, message, fix) in found.items()
    ]
    result = Checkup(ok=all(each.status != "error" for each in checks), checks=checks)
    terminal.report(result, as_json, _print)
    raise typer.Exit(0 if result.ok else 1)


def _print(result: Checkup) -> None:
    for each in result.checks:
        terminal.write(f"{each.status:8}{each.name:10}{each.message}")
        if each.fix:
            terminal.write(f"{'':18}{each.fix}")


def _versions() -> Found:
    if misfits := dict(_misfits()):
        extras = {name for each in misfits.values() for name in re.findall(r'"(\w+)"', each)}
        fix = setup.how_to_install(",".join(sorted(extras)) or "team")
        return "error", f"{'; '.join(misfits)}.", fix
    return "ok", f"Quantfront {version('quantfront')} on Python {platform.python_version()}.", ""


def _misfits() -> Iterator[tuple[str, str]]:
    """Each with its marker, which names its extra."""
    for needed in map(Requirement, requires("quantfront") or ()):
        if "dev" in (marker := str(needed.marker)):
            continue
        try:
            if not needed.specifier.contains(installed := version(needed.name), prereleases=True):
                yield f"{needed.name} is {installed}, and must be {needed.specifier}", marker
        except PackageNotFoundError:
            if not needed.marker:
                yield f"{needed.name} is missing", ""


def _worker() -> Found:
    if not setup.can_run_jobs():
        message = "This install serves, inspects and compares, but cannot run jobs."
        return "warning", message, setup.how_to_install("worker")
    packages = ("torch", "transformers", "nvidia-modelopt", "lm-eval")
    return "ok", ", ".join(f"{name} {version(name)}" for name in packages) + ".", ""


def _gpu() -> Found:
    if not setup.can_run_jobs():
        return "ok", "None is needed without the worker extra.", ""
    if not (gpus := visible_gpus()):
        fix = "Small models need none. For a GPU, install NVIDIA's driver, so that nvidia-smi runs."
        if shutil.which("nvidia-smi"):
            is_cpu_build = version("torch").endswith("+cpu")
            fix = (
                "Install a CUDA build of torch."
                if is_cpu_build
                else "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
            )
        return "warning", "No GPU can be used, so jobs run on the CPU.", fix
    probe = [sys.executable, "-c", "import torch; (torch.ones(1, device='cuda') + 1).item()"]
    try:
        subprocess.run(probe, capture_output=True, check=True, timeout=_CUDA_SECONDS)
    except subprocess.SubprocessError:
        fix = "Update NVIDIA's driver, or install the build of torch for the CUDA that it has."
        return "error", f"torch cannot compute on {gpus[0].name}.", fix
    return "ok", ", ".join(f"{g.name} with {format_bytes(g.memory_bytes)}" for g in gpus) + ".", ""


def _disk(settings: Settings) -> Found:
    home, fix = settings.home, "Set QUANTFRONT_HOME to a folder with room, or prune a search."
    nearest = next(path for path in (home, *home.parents) if os.path.exists(path))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return "error", f"{home} cannot be written.", "Set QUANTFRONT_HOME to a folder of yours."
    message = f"{format_bytes(free := shutil.disk_usage(nearest).free)} is free in {home}."
    return ("ok", message, "") if free > _ROOM_BYTES else ("warning", message, fix)


def _database(settings: Settings) -> Found:
    if not setup.has_workspace():
        return "ok", "SQLite. It is made by the first command that needs it.", ""
    try:
        database = Database(settings)
        if database.is_embedded and not Path(file := database.engine.url.database or "").exists():
            return "warning", f"There is no file {file}.", "If that is right: quantfront migrate"
        stored, known = database.revisions()
    except ModuleNotFoundError:
        return "error", "Postgres needs the team extra.", setup.how_to_install("team")
    except (exc.ArgumentError, ValueError):
        return "error", "Its address cannot be read.", setup.DATABASE_URL_FORM
    except (*OUTAGE, exc.DatabaseError) as error:
        fix = "Start it, or correct QUANTFRONT_DATABASE_URL."
        return (
            "error",
            setup.cause_of(error),
            fix if settings.database_url else "Restore it from a backup.",
        )
    kind = "SQLite" if database.is_embedded else "Postgres"
    if stored == known[0]:
        return "ok", f"{kind}, in format {stored}.", ""
    if stored and stored not in known:
        return "error", f"{kind}, in the newer format {stored}.", "Upgrade this Quantfront."
    return "warning", f"{kind}, not yet in format {known[0]}.", "Run: quantfront migrate"


def _broker(settings: Settings) -> Found:
    if not settings.broker_url:
        return "ok", "None is set, so workers poll the database.", ""
    if not find_spec("celery"):
        return "error", "Redis needs the team extra.", setup.how_to_install("team")
    from quantfront.store.broker import Broker

    if Broker(settings.broker_url.get_secret_value()).is_reachable():
        return "ok", "Redis answers.", ""
    return "error", "Redis does not answer.", "Start it, or correct QUANTFRONT_BROKER_URL."
