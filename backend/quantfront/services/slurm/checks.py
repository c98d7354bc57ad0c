"""The check of Slurm for `quantfront doctor`. It submits nothing."""

import os
from typing import Literal

from quantfront.core.units import counted
from quantfront.interop.errors import FormatError
from quantfront.services.errors import InvalidInput
from quantfront.services.slurm.commands import Slurm, SlurmError
from quantfront.settings import Settings

_CORRECT = "Correct the file that QUANTFRONT_SLURM names; docs/slurm.md describes it."


def check_slurm(settings: Settings) -> tuple[Literal["ok", "warning", "error"], str, str]:
    """Return a status, a message, and how to fix a problem."""
    try:
        slurm = Slurm.of(settings)
    except (FormatError, InvalidInput) as error:
        return "error", str(error), _CORRECT
    if not slurm:
        return "ok", "QUANTFRONT_SLURM is not set, so no allocations are submitted.", ""
    cluster = slurm.cluster
    try:
        slurm.jobs(["quantfront-check"])
        longest = {each.name: slurm.longest_minutes(each.name) for each in cluster.partitions}
    except SlurmError as error:
        return "error", str(error), "Check that squeue and sinfo work here, for this user."
    for offer in cluster.offers:
        try:
            slurm.try_out(offer)
        except SlurmError as error:
            return "error", f"{offer.name} would be refused. {error}", _CORRECT
    for offer in cluster.offers:
        # Slurm accepts such a job by default, and starts it only if its QOS lifts the limit.
        if (most := longest[offer.partition]) and offer.time_limit_minutes > most:
            message = f"{offer.name} allows {most} minutes, so its allocations may never start."
            return "warning", message, f"Set its time_limit to {most}m or less."
    if cluster.setup_script and not os.access(cluster.setup_script, os.R_OK):
        message = f"The setup script {cluster.setup_script} cannot be read on this machine."
        return "warning", message, "Make sure that every node can read it."
    if not settings.database_url:
        message = "Slurm answers, but the database is SQLite, which works on one machine only."
        return "warning", message, "For workers on other nodes, set QUANTFRONT_DATABASE_URL."
    sizes = counted(len(cluster.offers), "size")
    return "ok", f"Slurm accepts {sizes} of allocation, up to {cluster.most_at_once} at once.", ""
