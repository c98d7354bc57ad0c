"""The real `quantfront` command, with another step. Usage: slurm_worker.py STEP worker ...

STEP is a behaviour of stand_in_step.py, or a folder, for the real steps under pausing_step.py.
"""

import sys
from pathlib import Path

from quantfront_worker.jobs import runner

if __name__ == "__main__":
    step = sys.argv.pop(1)
    script = "pausing_step.py" if Path(step).is_absolute() else "stand_in_step.py"
    runner.STEP_COMMAND = (sys.executable, "-P", "-u", str(Path(__file__).with_name(script)), step)
    from quantfront.cli.main import app

    app()
