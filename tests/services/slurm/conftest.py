"""A Slurm that keeps its queue in memory. tests/slow/test_slurm.py runs the real one."""

from dataclasses import replace

import pytest

from quantfront.services.slurm import offers
from quantfront.services.slurm.cluster import Cluster
from quantfront.services.slurm.commands import Slurm, SlurmError, SlurmJob

PARTITIONS = [
    {"name": "big", "gpu": "H200", "gpus": 8, "cpus": 64, "memory_gb": 1000, "runtimes": "vllm"},
    {"name": "small", "gpu": "H100", "cpus": 8, "memory_gb": 200},
    {"name": "cpu", "cpus": 4, "memory_gb": 500},
]


class MemorySlurm(Slurm):
    def __init__(self, cluster, settings):
        super().__init__(cluster, settings)
        self.queue, self.submitted = {}, []
        self.refusal = None  # sbatch's error
        self.loses_answers = self.is_down = False

    def submit(self, name, offer):
        self.submitted.append(offer.partition)
        if self.refusal:
            raise SlurmError(self.refusal)
        self.queue[name] = SlurmJob(str(100 + len(self.submitted)), "PENDING", "Resources")
        if self.loses_answers:
            raise SlurmError("sbatch failed: Socket timed out on send/recv operation.")
        return self.queue[name].id

    def jobs(self, names):
        if self.is_down:
            raise SlurmError("squeue failed: Unable to contact slurm controller.")
        return {name: job for name, job in self.queue.copy().items() if name in names}

    def cancel(self, name, job, *, only_if_pending=False):
        if self.queue[name].state == "PENDING" or not only_if_pending:
            self.set_state(name, "CANCELLED")

    def set_state(self, name, state):
        self.queue[name] = replace(self.queue[name], state=state, reason="None")

    def names(self, state):
        return [name for name, job in self.queue.items() if job.state == state]


@pytest.fixture
def offering(workspace):
    def offer(**changes):
        described = {"partitions": PARTITIONS, "time_limit": "4h", "most_at_once": 3}
        slurm = MemorySlurm(Cluster.model_validate(described | changes), workspace.settings)
        offers.announce(workspace, slurm.cluster.offers)
        return slurm

    return offer


@pytest.fixture
def slurm(offering):
    return offering()
