"""The child process of a job. Usage: python -m quantfront_worker.steps ARTIFACTS ATTEMPT

On a CPU, importing torch and ModelOpt takes much of a small model's job. So a CPU process runs
each attempt in a fork, and waits briefly for the next. On a GPU it runs one attempt and exits,
because CUDA does not survive a fork. It does so under a memory cap too, as earlier jobs' imports
would count against the cap.
"""

import gc
import os
import select
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from quantfront.core.jobs.messages import Progress, StepAnswer
from quantfront.core.jobs.scheduling import Slot
from quantfront.core.units import counted
from quantfront.interop.errors import ComputationError
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.context import Context
from quantfront_worker.failures import explain
from quantfront_worker.jobs.attempt import ENDED, LINGER_SECONDS, Attempt
from quantfront_worker.jobs.pace import Pace
from quantfront_worker.steps import load_step


def run(artifacts: Artifacts, attempt: Attempt) -> NoReturn:
    """Run one attempt, write its result or failure to the attempt's folder, and exit."""
    pace = Pace()

    def report(fraction: float, message: str) -> None:
        print(time.strftime("%H:%M:%S"), message)
        rate = pace.measure(fraction, time.monotonic())
        attempt.write_progress(Progress(fraction=fraction, message=message, rate=rate))

    request = attempt.request()
    answer: StepAnswer
    try:
        step = load_step(request.kind)
        gc.freeze()  # or each collection between two blocks would visit all of torch's objects
        if slot := attempt.slot():
            _keep_to(slot)
        if request.kind == "quantize":
            from quantfront_worker.engine.model import memory

            memory.map_tensors_apart()
        answer = step(request, Context(artifacts, attempt.scratch, report))
        report(1, "Done")
    except Exception as error:
        traceback.print_exc()
        answer = explain(error)
    attempt.write_answer(answer)
    os._exit(0)  # skips the interpreter's shutdown, which takes a second with torch loaded


def _keep_to(slot: Slot) -> None:
    """Apply a slot's memory cap to this process, and refuse to go on without the slot's GPUs."""
    import torch

    from quantfront_worker.engine.model import memory

    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if usable < len(slot.devices):
        raise ComputationError(
            f"The slot {slot.name} has {counted(len(slot.devices), 'GPU')}, but torch "
            f"{torch.__version__} can use {usable}. The NVIDIA driver may be too old for this "
            "torch. Update the driver, or set CUDA_VISIBLE_DEVICES to nothing to use the CPU."
        )
    memory.set_cap(slot.cap_bytes)


def run_in_forks(artifacts: Artifacts, attempt: Attempt) -> None:
    """Run `attempt` in a fork, then each attempt whose folder arrives on stdin as a line of hex."""
    while True:
        with suppress(Exception):  # if the import fails, the fork repeats it and reports why
            load_step(attempt.request().kind)
        gc.freeze()
        if not (pid := os.fork()):
            run(artifacts, attempt)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(f"{ENDED}{status if status >= 0 else 128 - status}", flush=True)
        readable, _, _ = select.select([sys.stdin], [], [], LINGER_SECONDS)
        line = sys.stdin.readline() if readable else ""
        if not line:
            os.killpg(0, signal.SIGKILL)  # ends this process and any that its jobs left running
        attempt = Attempt(Path(os.fsdecode(bytes.fromhex(line))))


if __name__ == "__main__":
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TQDM_DISABLE", "1")
    gc.set_threshold(200_000)  # collecting at the default rate adds seconds to torch's import
    # Killing the process group is safe only if the parent is the guard that leads it.
    is_guarded = os.getpgid(0) == os.getsid(0) == os.getppid()
    may_fork = sys.platform == "linux" and os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    first = Attempt(Path(sys.argv[2]))
    is_capped = (given := first.slot()) is not None and given.cap_bytes is not None
    main = run_in_forks if is_guarded and may_fork and not is_capped else run
    main(Artifacts.for_attempt(Path(sys.argv[1]), first.folder), first)
