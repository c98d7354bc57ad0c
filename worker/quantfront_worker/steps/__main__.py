"""The child process of a job. Usage: python -m quantfront_worker.steps ARTIFACTS ATTEMPT"""

import gc
import importlib
import os
import sys
import time
import traceback
from pathlib import Path

from quantfront.core.steps import Progress, StepAnswer
from quantfront.store.artifacts import Artifacts
from quantfront_worker.attempt import Attempt
from quantfront_worker.steps.context import Context
from quantfront_worker.steps.failures import explain


def main(artifacts: Artifacts, attempt: Attempt) -> None:
    def report(fraction: float, message: str) -> None:
        print(time.strftime("%H:%M:%S"), message)
        attempt.write_progress(Progress(fraction=fraction, message=message))

    request = attempt.request()
    answer: StepAnswer
    try:
        # Imported by kind, since scoring does not need the seconds that ModelOpt takes to load.
        step = importlib.import_module(f"quantfront_worker.steps.{request.kind}")
        answer = step.run(request, Context(artifacts, attempt.scratch, report))
        report(1, "Done")
    except Exception as error:
        traceback.print_exc()
        answer = explain(error)
    attempt.write_answer(answer)


if __name__ == "__main__":
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TQDM_DISABLE", "1")
    gc.set_threshold(200_000)  # collecting at the default rate adds seconds to torch's import
    main(Artifacts(Path(sys.argv[1])), Attempt(Path(sys.argv[2])))
    os._exit(0)  # all is written, and unloading torch takes a second
