"""The step that runs each kind of job: a typed request in, a typed result out, and no database."""

import importlib
from collections.abc import Callable
from typing import Any

from quantfront.core.jobs.messages import StepKind, StepResult
from quantfront_worker.context import Context

Step = Callable[[Any, Context], StepResult]


def load_step(kind: StepKind) -> Step:
    """Import a step on demand, since ModelOpt takes seconds to load and scoring does not use it."""
    step: Step = importlib.import_module(f"{__name__}.{kind}").run
    return step
