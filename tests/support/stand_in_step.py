"""A job's child process that needs no model. Usage: stand_in_step.py BEHAVIOUR ARTIFACTS ATTEMPT"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from quantfront.core.steps import Progress, StepFailure
from quantfront_worker.attempt import Attempt

if __name__ == "__main__":
    behaviour, attempt = sys.argv[1], Attempt(Path(sys.argv[3]))
    grandchild = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    (attempt.folder / "pids").write_text(f"{os.getpid()} {grandchild.pid}")
    (attempt.scratch / "half-made").touch()
    print("some output", flush=True)
    attempt.write_progress(Progress(fraction=0.25, message="Working"))
    if behaviour == "hang":
        time.sleep(120)
    elif behaviour == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    else:
        attempt.write_answer(StepFailure(message="No such tensor."))
