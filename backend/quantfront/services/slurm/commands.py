"""Run Slurm's commands. Never call these inside a transaction, as Slurm may be slow.

Every argument comes from the operator's file or is a name that Quantfront made. Nothing of a job
or a search is known here, and secrets travel only in the environment.
"""

import math
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from quantfront.core.jobs.allocations import Offer
from quantfront.redaction import redact
from quantfront.services.errors import InvalidInput
from quantfront.services.slurm.cluster import Cluster, read_cluster
from quantfront.settings import Settings

TIMEOUT_SECONDS = 60

# What Slurm's own commands need, to find and reach the controller.
_FOR_SLURM = ("PATH", "HOME", "USER", "LANG", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
# The starts of variables that would change what a command submits or lists, that describe this
# machine and not the node, or that only a server needs.
_NOT_PASSED = (
    *("SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "SLURM_", "CUDA_VISIBLE_DEVICES"),
    *("QUANTFRONT_SLURM", "QUANTFRONT_WEBHOOK", "QUANTFRONT_TOKEN"),
)
_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT"),
)


class SlurmError(Exception):
    """A Slurm command failed. The message names the command and gives its error."""


@dataclass(frozen=True)
class SlurmJob:
    """A line of squeue."""

    id: str
    state: str
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


class Slurm:
    """The cluster that the settings describe, and its commands."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.cluster = cluster
        self.log_folder = cluster.log_folder or settings.home / "slurm"
        self._settings = settings

    @classmethod
    def of(cls, settings: Settings) -> "Slurm | None":
        """Return None if QUANTFRONT_SLURM is not set. A bad file or no sbatch is an error."""
        if not settings.slurm:
            return None
        cluster = read_cluster(settings.slurm)
        if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
            raise InvalidInput(
                f"QUANTFRONT_SLURM is set, but {missing[0]} is not on the PATH. Set it only where "
                "Slurm jobs can be submitted."
            )
        return cls(cluster, settings)

    def submit(self, name: str, offer: Offer) -> str:
        """Submit an allocation, and return its Slurm job id."""
        try:
            self.log_folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SlurmError(f"{self.log_folder} cannot be made: {error.strerror}.") from error
        answer = self._run(["sbatch", *self.options(name, offer)], self.script(name, offer))
        # The id is last, since a site's wrapper may print notices. ";CLUSTER" may follow it.
        slurm_id = answer.strip().rpartition("\n")[2].partition(";")[0]
        if not slurm_id.isdigit():
            raise SlurmError("sbatch printed no job id.")
        return slurm_id

    def try_out(self, offer: Offer) -> None:
        """Raise SlurmError if Slurm would refuse such an allocation. Submits nothing."""
        options = self.options("quantfront-check", offer)
        self._run(["sbatch", "--test-only", *options], self.script("quantfront-check", offer))

    def longest_minutes(self, partition: str) -> int | None:
        """A partition's MaxTime, or None if it has none."""
        said = self._run(["sinfo", "--noheader", f"--partition={partition}", "--format=%l"])
        if not (found := re.match(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", said.strip())):
            return None
        days, hours, minutes = map(int, found.groups("0"))
        return (days * 24 + hours) * 60 + minutes

    def jobs(self, names: Collection[str]) -> dict[str, SlurmJob]:
        """Return the jobs with these names, by name. Slurm forgets one minutes after it ends."""
        if not names:
            return {}
        wanted = ["--all", "--states=all", f"--name={','.join(names)}"]
        lines = self._run(["squeue", *wanted, "--noheader", "--format=%j|%i|%T|%r"]).splitlines()
        rows = (line.split("|", 3) for line in lines if line.count("|") >= 3)
        return {name: SlurmJob(*fields) for name, *fields in rows if name in names}

    def cancel(self, name: str, job: SlurmJob, *, only_if_pending: bool = False) -> None:
        """Cancel the job that has both this name and this id."""
        state = ["--state=PENDING"] if only_if_pending else []
        self._run(["scancel", "--quiet", f"--name={name}", *state, job.id])

    def options(self, name: str, offer: Offer) -> list[str]:
        """The options of sbatch for an allocation."""
        partition = self.cluster.partition_of(offer)
        gres = ":".join(filter(None, ("gpu", partition.gres_type, str(partition.gpus))))
        return [
            *self.cluster.sbatch_options,
            *partition.sbatch_options,
            "--parsable",
            f"--job-name={name}",
            f"--partition={partition.name}",
            f"--time={offer.time_limit_minutes}",
            # B: sends the warning to the batch script, which has become the worker.
            f"--signal=B:TERM@{self.cluster.hand_back_seconds}",
            "--no-requeue",  # a new allocation is submitted if a job still waits
            "--nodes=1",
            "--ntasks=1",
            f"--cpus-per-task={partition.cpus}",
            f"--mem={math.ceil(partition.memory_gb * 1e9 / 2**20)}M",
            *([f"--gres={gres}"] if partition.gpu else []),
            "--export=ALL",
            f"--chdir={self.log_folder}",
            f"--output={Path(str(self.log_folder).replace('%', '%%'), '%j.log')}",
        ]

    def script(self, name: str, offer: Offer) -> str:
        """The batch script of an allocation."""
        cluster = self.cluster
        worker = [*cluster.command, "worker", "--allocation", name]
        worker += ["--idle-seconds", f"{cluster.idle_seconds:g}"]
        if not offer.slot.devices:
            worker.append("--cpu")
        lines = ["#!/bin/bash"]
        if cluster.setup_script:
            lines.append(f"source {shlex.quote(str(cluster.setup_script))} || exit")
        lines.append("unset QUANTFRONT_SLURM SLURM_JWT")  # a worker and its jobs submit nothing
        return "\n".join([*lines, f"exec {shlex.join(worker)}", ""])

    def environment(self) -> dict[str, str]:
        """The environment of Slurm's commands, which sbatch hands on to the worker."""
        for_slurm = {name: os.environ[name] for name in _FOR_SLURM if name in os.environ}
        if not self.cluster.pass_environment:
            return for_slurm
        passed = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_PASSED)}
        # The worker starts in another folder, where a relative path would name something else.
        settings = self._settings
        resolved = {
            "QUANTFRONT_HOME": str(settings.home),
            "QUANTFRONT_ARTIFACTS": settings.artifacts,
            "QUANTFRONT_TASK_FOLDERS": os.pathsep.join(map(str, settings.task_folders)),
        }
        return passed | for_slurm | resolved

    def _run(self, command: Sequence[str], script: str = "") -> str:
        program = command[0]
        try:
            done = subprocess.run(
                command,
                input=script,
                capture_output=True,
                text=True,
                errors="replace",
                env=self.environment(),
                timeout=TIMEOUT_SECONDS,
                check=False,
                start_new_session=True,  # so that Ctrl-C does not cut a submission short
            )
        except subprocess.TimeoutExpired:
            raise SlurmError(f"{program} did not answer in {TIMEOUT_SECONDS} s.") from None
        except OSError as error:
            raise SlurmError(f"{program} could not be run: {error.strerror}.") from error
        if done.returncode:
            said = done.stderr.replace(f"{program}: error: ", "").replace("\0", "")
            cause = "; ".join(said.strip().splitlines()) or f"status {done.returncode}"
            raise SlurmError(f"{program} failed: {redact(cause)[:500].rstrip('.')}.")
        return done.stdout
