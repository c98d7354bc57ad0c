"""What a job needs of a worker. `footprints.py` estimates it for each kind of job."""

import math
from typing import Literal

from quantfront.core.base import Frozen
from quantfront.core.deployment.arithmetic import Arithmetic

# What CUDA itself takes on each GPU, outside torch's allocator.
CUDA_CONTEXT_BYTES = 600_000_000
# The tokens in a calibration batch on a CPU, and the fewest that a GPU starts with.
BASE_BATCH_TOKENS = 1024


class Needs(Frozen):
    """The least that a job needs, on GPUs or on a CPU. A job that runs no model needs nothing."""

    gpu_bytes: int = 0  # on each GPU
    gpus: int = 1  # more than one also rules out a CPU
    pooled_bytes: int = 0  # on all of a slot's GPUs together, for weights that must stay loaded
    host_bytes: int = 0  # main memory, while a GPU computes
    cpu_bytes: int = 0  # main memory, if the CPU computes
    disk_bytes: int = 0  # in the artifact folder
    # The GPU memory for each calibration token that a batch has beyond BASE_BATCH_TOKENS. It is 0
    # if the batch is fixed: by the spec, or by a retry after running out of memory.
    token_bytes: int = 0
    tokens: int = 0  # in all of the calibration data, and so the most in a batch
    server: Literal["vllm", "sglang"] | None = None  # the runtime that the job starts
    arithmetic: Arithmetic | None = None  # the devices whose scores in that runtime would count

    @property
    def runs_a_model(self) -> bool:
        return self.cpu_bytes > 0


def least_gigabytes(needed_bytes: int) -> str:
    """The least `--memory-gb` for some bytes, rounded up so that it is enough as printed."""
    return f"{math.ceil(needed_bytes / 1e7) / 100:.2f}"
