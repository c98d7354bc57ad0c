"""The real steps, which hang part-way on request. Usage: pausing_step.py FOLDER ARTIFACTS ATTEMPT

If FOLDER has a file named for a kind of job, the first such job of a candidate to pass a third of
its work renames that file to KIND.paused, and hangs. A tiny model's job is over in a moment.
"""

import runpy
import sys
import time
from pathlib import Path

from quantfront_worker.jobs.attempt import Attempt

if __name__ == "__main__":
    folder, write_progress = Path(sys.argv.pop(1)), Attempt.write_progress

    def pausing(attempt, progress):
        write_progress(attempt, progress)
        request = attempt.request()
        mark = folder / request.kind
        if mark.exists() and progress.fraction > 1 / 3 and getattr(request, "checkpoint", True):
            mark.rename(mark.with_suffix(".paused"))
            time.sleep(600)

    Attempt.write_progress = pausing
    runpy.run_module("quantfront_worker.steps", run_name="__main__")
