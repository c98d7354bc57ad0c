"""A job's child process that needs no model. Usage: stand_in_step.py BEHAVIOUR ARTIFACTS ATTEMPT"""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from quantfront.core.jobs.messages import Progress, StepFailure
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.jobs.attempt import Attempt
from tests.support.scripted import Scripted


def run_padded(artifacts, attempt):
    """A scripted step with a checkpoint that is large enough for its upload to be cut."""
    print("Working", flush=True)
    attempt.write_progress(Progress(fraction=0.5, message="Working"))
    time.sleep(random.uniform(0, 0.3))
    scripted = Scripted()
    scripted.padding = 200_000
    try:
        attempt.write_answer(scripted(attempt.request(), artifacts))
    except Exception as error:
        attempt.write_answer(StepFailure(message=f"{type(error).__name__}: {error}"))
    os._exit(0)


if __name__ == "__main__":
    behaviour, attempt = sys.argv[1], Attempt(Path(sys.argv[3]))
    if behaviour == "forking":
        from quantfront_worker.steps import __main__ as real

        real.run, real.load_step = run_padded, lambda kind: None
        real.run_in_forks(Artifacts.for_attempt(Path(sys.argv[2]), attempt.folder), attempt)
    if behaviour == "scripted":
        attempt.write_progress(Progress(fraction=0.5, message="Working"))
        time.sleep(random.Random(sys.argv[3].rpartition("jobs")[2]).uniform(0, 0.3))
        try:
            attempt.write_answer(Scripted()(attempt.request(), Artifacts(Path(sys.argv[2]))))
        except OSError as error:
            attempt.write_answer(StepFailure(message=str(error)))
        sys.exit()
    grandchild = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    (attempt.folder / "pids").write_text(f"{os.getpid()} {grandchild.pid}")
    (attempt.scratch / "half-made").touch()
    print("some output", flush=True)
    attempt.write_progress(Progress(fraction=0.25, message="Working"))
    if behaviour == "hang":
        time.sleep(120)
    elif behaviour == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    elif behaviour == "leak":
        print(os.environ, "hf_" + "b" * 34, file=sys.stderr)
        attempt.write_answer(StepFailure(message=f"Illegal header {os.environ['HF_TOKEN']}"))
    else:
        attempt.write_answer(StepFailure(message="No such tensor."))
