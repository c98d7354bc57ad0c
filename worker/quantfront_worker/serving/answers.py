"""Keep a server busy with many streamed answers, and end each as soon as it is settled."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing
from threading import Event
from typing import Any, TypeVar

from quantfront.core.evaluation.reasoning import ReplyReader
from quantfront_worker.serving.retries import Backoff
from quantfront_worker.serving.server import BrokenStream, Server, ServerError, Unreachable

ResultT = TypeVar("ResultT")

_SILENCE_SECONDS = 1800


class AnswerPool:
    """Runs requests in the order given, a fixed number at a time."""

    def __init__(self, concurrency: int) -> None:
        self._threads, self._closed = ThreadPoolExecutor(concurrency), Event()
        self._parts_heard = 0  # from all streams

    def submit(self, work: Callable[[], ResultT]) -> Future[ResultT]:
        return self._threads.submit(work)

    def result(self, future: Future[ResultT]) -> ResultT:
        """Wait for submitted work, as long as the server writes any of its answers.

        One answer may be silent for hours, queued behind long ones that fill the KV cache.
        """
        while not future.done():
            before = self._parts_heard
            if not wait([future], _SILENCE_SECONDS).done and self._parts_heard == before:
                raise Unreachable(f"The server wrote nothing for {_SILENCE_SECONDS // 60} minutes.")
        return future.result()

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def generate(
        self, server: Server, fields: dict[str, Any], reader: ReplyReader
    ) -> tuple[str, bool]:
        """Return a completion's text, and whether the model itself ended it.

        The server is sent no stop strings, as it would apply them inside the reasoning. Closing the
        stream ends the request instead. A stream that breaks off is asked for again.
        """
        backoff = Backoff()
        while True:
            try:
                return self._read(server, fields, reader)
            except BrokenStream:
                if self._closed.is_set() or not backoff.after_error():
                    raise

    def _read(
        self, server: Server, fields: dict[str, Any], reader: ReplyReader
    ) -> tuple[str, bool]:
        parts, length, due, ending = [], 0, 0, None
        with closing(server.stream(fields, may_queue=True)) as events:
            for event in events:
                if self._closed.is_set():
                    raise CancelledError
                self._parts_heard += 1
                parts.append(event.text)
                length, ending = length + len(event.text), event.finish_reason or ending
                if not ending and length >= due:
                    if reader.is_done(text := "".join(parts)):
                        return text, False
                    due = reader.next_check(length)
        if not ending:
            raise BrokenStream("The server's stream of tokens ended before its answer did.")
        if ending not in ("stop", "length"):
            raise ServerError(f"The server gave up on an answer, with the reason {ending!r:.60}.")
        return "".join(parts), ending == "stop"
