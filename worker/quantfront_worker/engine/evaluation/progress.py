"""Report a scoring job's progress, as the share of its chunks of items that are done."""

import time
from collections.abc import Callable

_SECONDS_BETWEEN_REPORTS = 5  # within one wave


class Progress:
    """Reports a fraction that never falls, so that a rate can be measured from it."""

    def __init__(
        self,
        report: Callable[[float, str], None],
        chunks: int = 0,
        start: float = 0,
        share: float = 1,
    ) -> None:
        """The fraction goes from `start` over `share` of the rest of the job."""
        self._report, self._chunks = report, chunks
        self._start, self._length = start, share * (1 - start)
        self._finished = 0.0
        self._reached = 0.0  # chunks, counting those that are partly done
        self._reported_at = time.monotonic()

    def say(self, message: str) -> None:
        self._reported_at = time.monotonic()
        done = min(self._reached / self._chunks, 1) if self._chunks else 0
        self._report(self._start + self._length * done, message)

    def expect(self, chunks: int) -> None:
        """Count more chunks as work to do, without lowering the fraction reached."""
        grown = self._chunks + chunks
        self._finished = self._reached = self._reached * grown / self._chunks if self._chunks else 0
        self._chunks = grown

    def under_way(self, message: str, chunks: float) -> None:
        """Record how much is done of the unfinished chunks, and report it now and then."""
        self._reached = max(self._reached, self._finished + chunks)
        if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self.say(message)

    def finish_one(self) -> None:
        self._finished += 1
        self._reached = max(self._reached, self._finished)
