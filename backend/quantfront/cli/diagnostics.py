"""The checks behind `quantfront doctor`. Each says how to fix a problem, and changes nothing."""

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
from tempfile import TemporaryDirectory
from typing import Literal

from packaging.requirements import Requirement
from pydantic import BaseModel
from sqlalchemy import exc

from quantfront.cli.errors import driver_message
from quantfront.cli.extras import can_run_jobs, how_to_install
from quantfront.cli.output.terminal import write
from quantfront.cli.workspace import DATABASE_URL_FORM, has_workspace, read_settings
from quantfront.core.units import format_bytes
from quantfront.redaction import redact
from quantfront.services.errors import InvalidInput
from quantfront.services.slurm.checks import check_slurm
from quantfront.settings import Settings
from quantfront.store.artifacts import Artifacts, Location, StoreUnavailable
from quantfront.store.database import OUTAGE, Database
from quantfront_worker.jobs.devices import visible_gpus

_ENOUGH_FREE_BYTES = 5_000_000_000  # a little more than the demo needs
_CUDA_SECONDS = 120

Status = Literal["ok", "warning", "error"]
CheckOutcome = tuple[Status, str, str]  # the status, the message and the fix


class MachineCheck(BaseModel):
    """The result of checking one thing that Quantfront needs."""

    name: str
    status: Status
    message: str
    fix: str


class Diagnosis(BaseModel):
    """All checks of a machine. `ok` is true if none found an error."""

    ok: bool
    checks: list[MachineCheck]


def diagnose() -> Diagnosis:
    """Run every check on this machine."""
    settings = read_settings()
    found = {
        "versions": _versions(),
        "worker": _worker(),
        "gpu": _gpu(),
        "disk": _disk(settings),
        "artifacts": _artifacts(settings),
        "database": _database(settings),
        "broker": _broker(settings),
        "slurm": check_slurm(settings),
    }
    checks = [
        MachineCheck(name=name, status=status, message=redact(message), fix=fix)
        for name, (status, message, fix) in found.items()
    ]
    return Diagnosis(ok=all(each.status != "error" for each in checks), checks=checks)


def print_diagnosis(diagnosis: Diagnosis) -> None:
    for each in diagnosis.checks:
        write(f"{each.status:8}{each.name:10}{each.message}")
        if each.fix:
            write(f"{'':18}{each.fix}")


def _versions() -> CheckOutcome:
    if unmet := dict(_unmet_requirements()):
        extras = {name for each in unmet.values() for name in re.findall(r'"(\w+)"', each)}
        fix = how_to_install(",".join(sorted(extras)) or "team")
        return "error", f"{'; '.join(unmet)}.", fix
    return "ok", f"Quantfront {version('quantfront')} on Python {platform.python_version()}.", ""


def _unmet_requirements() -> Iterator[tuple[str, str]]:
    """Yield a message for each package that is missing or has the wrong version.

    With it comes the requirement's marker, which names the pip extra that installs the package.
    """
    for needed in map(Requirement, requires("quantfront") or ()):
        marker = str(needed.marker)
        if "dev" in marker:
            continue
        try:
            installed = version(needed.name)
            if not needed.specifier.contains(installed, prereleases=True):
                yield f"{needed.name} is {installed}, and must be {needed.specifier}", marker
        except PackageNotFoundError:
            if not needed.marker:
                yield f"{needed.name} is missing", ""


def _worker() -> CheckOutcome:
    if not can_run_jobs():
        message = "This install serves, inspects and compares, but cannot run jobs."
        return "warning", message, how_to_install("worker")
    packages = ("torch", "transformers", "nvidia-modelopt", "lm-eval")
    return "ok", ", ".join(f"{name} {version(name)}" for name in packages) + ".", ""


def _gpu() -> CheckOutcome:
    if not can_run_jobs():
        return "ok", "No GPU is needed without the worker extra.", ""
    try:
        gpus = visible_gpus()
    except InvalidInput as error:
        return "error", str(error), "Correct CUDA_VISIBLE_DEVICES, or unset it."
    if not gpus:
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


def _disk(settings: Settings) -> CheckOutcome:
    return _folder(settings.home, "QUANTFRONT_HOME")


def _artifacts(settings: Settings) -> CheckOutcome:
    """For a bucket, this writes one small file there and deletes it again."""
    location = Location.of(settings)
    if not location.bucket_url:
        try:
            Artifacts.at(location)
        except StoreUnavailable as error:  # the store was moved
            return "error", str(error), "Or copy the store back with copy-artifacts."
    if not settings.artifacts:
        return "ok", f"The folder {location.root}.", ""
    if not location.bucket_url:
        return _folder(location.root, "QUANTFRONT_ARTIFACTS")
    if not find_spec("boto3"):
        return "error", "A bucket needs the s3 extra.", how_to_install("s3")
    try:
        with TemporaryDirectory() as unused_cache:
            Artifacts.at(location.model_copy(update={"root": Path(unused_cache)})).probe()
    except StoreUnavailable as error:
        return "error", str(error), "Check the bucket, its policy and the AWS_* variables."
    status, disk, fix = _folder(location.root, "QUANTFRONT_CACHE_FOLDER")
    limit = format_bytes(location.cache_bytes)
    return status, f"{location.bucket_url} works, with a local cache of up to {limit}. {disk}", fix


def _folder(folder: Path, variable: str) -> CheckOutcome:
    fix = f"Set {variable} to a folder with room, or prune a search."
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return "error", f"{folder} cannot be written.", f"Set {variable} to a folder of yours."
    free = shutil.disk_usage(nearest).free
    message = f"{format_bytes(free)} is free in {folder}."
    return ("ok", message, "") if free > _ENOUGH_FREE_BYTES else ("warning", message, fix)


def _database(settings: Settings) -> CheckOutcome:
    if not has_workspace():
        return "ok", "SQLite. The first command that needs the database creates it.", ""
    try:
        database = Database(settings)
        file = database.engine.url.database or ""
        if database.is_embedded and not Path(file).exists():
            return (
                "warning",
                f"There is no file {file}.",
                "If the path is right, run: quantfront migrate",
            )
        stored, supported = database.revisions()  # newest first
    except ModuleNotFoundError:
        return "error", "Postgres needs the team extra.", how_to_install("team")
    except (exc.ArgumentError, ValueError):
        return "error", "The database's URL cannot be parsed.", DATABASE_URL_FORM
    except (*OUTAGE, exc.DatabaseError) as error:
        fix = "Start the database, or correct QUANTFRONT_DATABASE_URL."
        return (
            "error",
            driver_message(error),
            fix if settings.database_url else "Restore the database from a backup.",
        )
    kind = "SQLite" if database.is_embedded else "Postgres"
    if stored == supported[0]:
        return "ok", f"{kind}, at schema revision {stored}.", ""
    if stored and stored not in supported:
        return (
            "error",
            f"{kind}, at the newer schema revision {stored}.",
            "Upgrade this Quantfront.",
        )
    return (
        "warning",
        f"{kind}, not yet at schema revision {supported[0]}.",
        "Run: quantfront migrate",
    )


def _broker(settings: Settings) -> CheckOutcome:
    if not settings.broker_url:
        return "ok", "No broker is set, so workers poll the database.", ""
    if not find_spec("celery"):
        return "error", "Redis needs the team extra.", how_to_install("team")
    from quantfront.store.broker import Broker

    if Broker(settings.broker_url.get_secret_value()).is_reachable():
        return "ok", "Redis answers.", ""
    return (
        "error",
        "Redis does not answer, or refuses the password.",
        "Start Redis, or correct QUANTFRONT_BROKER_URL.",
    )
