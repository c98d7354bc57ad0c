"""Let several chunks of items share each reading of a model's weights.

A chunk is scored by ordinary code, such as lm-eval's, that asks for some forward passes and waits
for their results. Each chunk runs in a greenlet, so that it can wait while later chunks add their
passes to the same wave. A chunk asks for the same passes whether it shares a wave or not.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from greenlet import getcurrent, greenlet

ResultT = TypeVar("ResultT")


class Queued(Protocol):
    """A forward pass that was asked for."""

    progress: float  # 1 once it has its result


class WaveRunner(Protocol):
    def fills_a_wave(self, queued: Sequence[Any]) -> bool: ...

    def run_wave(self, queued: Sequence[Any], on_block: Callable[[], None]) -> None:
        """Run as many of the first passes as one wave holds."""


class _Task(greenlet):  # type: ignore[misc]
    """The scoring of one chunk."""

    runner: WaveRunner
    queued: Sequence[Queued] = ()
    result: Any = None

    def advance(self) -> None:
        if not self.dead and not _unfinished(self.queued):
            self.result = self.switch()


def wait_for(runner: WaveRunner, queued: Sequence[Queued]) -> None:
    """Return once these passes have run. Inside `in_waves`, they may share a wave with others."""
    if isinstance(task := getcurrent(), _Task):
        task.runner, task.queued = runner, queued
        if queued:
            task.parent.switch()
    else:
        run_alone(runner, queued)


def run_alone(runner: WaveRunner, queued: Sequence[Queued]) -> None:
    while waiting := _unfinished(queued):
        runner.run_wave(waiting, lambda: None)


def in_waves(
    tasks: Iterable[Callable[[], ResultT]], report: Callable[[float], None]
) -> Iterator[ResultT]:
    """Run tasks that use one model, and yield their results in order, each as soon as it is known.

    A task starts only when the wave has room for it, so stopping early wastes one wave at most.
    During a wave, `report` gets the work done on tasks that were not yet yielded, counted in tasks.
    """
    unstarted = iter(tasks)
    started: deque[_Task] = deque()

    def on_block() -> None:
        report(sum(each.progress / len(task.queued) for task in started for each in task.queued))

    while True:
        while started and started[0].dead:
            yield started.popleft().result
        waiting = [each for task in started for each in _unfinished(task.queued)]
        has_room = not (started and started[0].runner.fills_a_wave(waiting))
        if has_room and (run := next(unstarted, None)):
            started.append(_Task(run))
        elif started:
            started[0].runner.run_wave(waiting, on_block)
        else:
            return
        for task in started:
            task.advance()


def _unfinished(queued: Sequence[Queued]) -> list[Queued]:
    return [each for each in queued if each.progress < 1]
