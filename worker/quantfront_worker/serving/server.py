"""A client for OpenAI-compatible servers, which probes what each server supports."""

import json
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import httpx2

from quantfront.core.deployment.runtimes import RuntimeName
from quantfront.core.evaluation.serving import Endpoint
from quantfront.interop.data.text import storable
from quantfront.redaction import endpoint_key_variable, redact
from quantfront_worker.serving.retries import BUSY_STATUSES, Backoff

ItemT = TypeVar("ItemT")
Result = TypeVar("Result")

_DEFAULT_THREADS = 16
_TIMEOUT = httpx2.Timeout(1800, connect=10)
_NO_READ_TIMEOUT = httpx2.Timeout(1800, connect=10, read=None)
_RUNTIMES: dict[RuntimeName, str] = {"vllm": "vLLM", "sglang": "SGLang"}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class ServerError(Exception):
    """The server answered with an error, or with a malformed response."""


class Unreachable(ServerError):
    """The server did not answer, or denied access. That says nothing about the checkpoint."""


class Busy(Unreachable):
    """The server was still loading, overloaded or rate-limiting after many attempts."""


class _Refused(ServerError):
    """The server rejected a request, perhaps because it lacks the feature."""


class BrokenStream(ServerError):
    """A streamed completion ended in an error, or before it was complete."""


@dataclass(frozen=True)
class StreamEvent:
    text: str
    has_token: bool  # a token may have no text yet, as part of a character
    finish_reason: str | None
    tokens: int | None  # in the whole completion, if the server says so here


@dataclass(frozen=True)
class Timing:
    """When the tokens of one streamed completion arrived."""

    first_token: float  # seconds from the request
    last_token: float
    text: str
    tokens: int | None  # as the server counted them


class Server:
    """A connection to a server that should be serving `folder`, or the hub model `alias`."""

    def __init__(self, endpoint: Endpoint, folder: Path | None = None, alias: str = "") -> None:
        key = os.environ.get(endpoint_key_variable(endpoint.name), "").strip()
        self.endpoint, self._names = endpoint, [each for each in (str(folder or ""), alias) if each]
        self.http = httpx2.Client(
            base_url=endpoint.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            trust_env=endpoint.url.startswith("https"),
        )
        self.weights_bytes: int | None = None
        self.gpus: int | None = None
        self.gpu_name: str | None = None  # known only for a server that this worker started
        self.retries = 0  # requests that had to be sent again

    @cached_property
    def _cards(self) -> list[dict[str, Any]]:
        listed = self._optional("/v1/models").get("data")
        if not isinstance(listed, list):
            return []
        return [card for card in listed if isinstance(card, dict) and "id" in card]

    @cached_property
    def _card(self) -> dict[str, Any]:
        """The served model's /v1/models entry: the one the user named, or else the best match."""
        cards = self._cards
        if wanted := self.endpoint.model:
            return next((card for card in cards if card["id"] == wanted), {"id": wanted})
        matching = [card for card in cards if (card.get("root") or card["id"]) in self._names]
        # A card without a root may be of any model that the server could fetch.
        served = [card for card in cards if card.get("root")]
        if matching:
            return matching[0]
        if len(served) == 1:
            return served[0]
        names = self._names or [card["id"] for card in cards]
        return {"id": names[0] if names else ""}

    @property
    def is_identified(self) -> bool:
        """True if the `root` in /v1/models is the expected folder or hub id.

        The model's `id` there proves nothing, since an operator can choose any.
        """
        return str(self._card.get("root") or "").rstrip("/") in self._names

    @property
    def model_name(self) -> str:
        return str(self._card["id"])

    @property
    def has_one_model(self) -> bool:
        return self._cards == [self._card]

    @property
    def context_length(self) -> int | None:
        return length if type(length := self._card.get("max_model_len")) is int else None

    @property
    def runtime(self) -> RuntimeName | None:
        """The runtime that the server reports, or None if it is neither vLLM nor SGLang."""
        return next((name for name in _RUNTIMES if name == self._card.get("owned_by")), None)

    @property
    def identity(self) -> tuple[object, ...]:
        """What the server reports about itself and its model, to notice when either changes."""
        return self.label, self._card["id"], self._card.get("root"), self.context_length

    @cached_property
    def label(self) -> str:
        if not self.runtime:
            name = self.endpoint.name
            return f"the endpoint {name}" if name else "the worker's server"
        is_sglang = self.runtime == "sglang"
        version = self._read_sglang() if is_sglang else self._optional("/version").get("version")
        return f"{_RUNTIMES[self.runtime]} {version or ''!s:.40}".strip()

    @cached_property
    def takes_tokens(self) -> bool:
        """True if the server accepts a prompt as token ids."""
        return self._accepts(lambda: self.complete([1, 2, 3], 1))

    @cached_property
    def gives_likelihoods(self) -> bool:
        """True if the server returns a prompt's log-probabilities. Some silently omit them."""
        return self.takes_tokens and self._accepts(lambda: self.likelihoods([1, 2, 3]))

    @cached_property
    def ignores_eos(self) -> bool:
        return self._accepts(lambda: self.complete("One", 1, ignore_eos=True))

    def complete(self, prompt: str | list[int], max_tokens: int, **settings: Any) -> str:
        choice = self._choice({"prompt": prompt, "max_tokens": max_tokens, **settings})
        if not isinstance(text := choice.get("text"), str):
            raise ServerError("The server's answer has no text.")
        return storable(text)

    def likelihoods(self, tokens: list[int]) -> list[tuple[float, bool]]:
        """Return (log-probability, is the greedy choice) for each token after the first."""
        choice = self._choice({"prompt": tokens, "max_tokens": 1, "echo": True, "logprobs": 1})
        try:
            given, tops = (
                choice["logprobs"][key][1 : len(tokens)]
                for key in ("token_logprobs", "top_logprobs")
            )
            found = [
                (math.nan, False) if value is None else (float(value), _is_greedy(value, top))
                for value, top in zip(given, tops, strict=True)
            ]
        except _MALFORMED as error:
            raise _Refused("The server gives no log-probabilities for a prompt.") from error
        if len(found) != len(tokens) - 1:
            raise _Refused("The server gives log-probabilities for other tokens than it was sent.")
        return found

    def next_tokens(self, prompt: list[int], tokens: list[int]) -> list[tuple[float, bool]]:
        """Ask vLLM for (log-probability, is the greedy choice) of each token, after the prompt."""
        fields = {"logprobs": 1, "logprob_token_ids": tokens, "return_tokens_as_token_ids": True}
        # A model's default repetition penalty would change the greedy choice.
        choice = self._choice({"prompt": prompt, "max_tokens": 1, "repetition_penalty": 1} | fields)
        try:
            (greedy,), (top,) = (choice["logprobs"][key] for key in ("tokens", "top_logprobs"))
            names = (f"token_id:{token}" for token in tokens)
            return [(_number(top[name]), name == greedy) for name in names]
        except _MALFORMED as error:
            raise _Refused("The server gives no log-probabilities for chosen tokens.") from error

    def last_likelihoods(self, tokens: list[int], count: int) -> list[tuple[float, bool]]:
        """Ask SGLang for (log-probability, is the greedy choice) of the last `count` tokens."""
        body = {
            "input_ids": tokens,
            "sampling_params": {"max_new_tokens": 1, "temperature": 0},
            "return_logprob": True,
            "logprob_start_len": len(tokens) - count - 1,  # the token there gets no value
            "top_logprobs_num": 1,
        }
        try:
            info = self._send("POST", "/generate", body).json()["meta_info"]
            given, tops = (info[key][1:] for key in ("input_token_logprobs", "input_top_logprobs"))
            scored = [token for _, token, _ in given]
            found = [
                (_number(value), token == top[0][1])
                for (value, token, _), top in zip(given, tops, strict=True)
            ]
        except _MALFORMED as error:
            raise _Refused("The server gives no log-probabilities for a prompt's end.") from error
        if scored != tokens[-count:]:
            raise _Refused("The server gives log-probabilities for other tokens than it was sent.")
        return found

    def likeliest(self, prompt: str, count: int) -> list[float] | None:
        """Return the top next tokens' log-probabilities, highest first, or None if unsupported."""
        try:
            choice = self._choice({"prompt": prompt, "max_tokens": 1, "logprobs": count})
            top = choice["logprobs"]["top_logprobs"][0]
            return sorted(map(_number, top.values()), reverse=True)[:count]
        except (_Refused, *_MALFORMED):
            return None

    def stream(
        self, fields: dict[str, Any], *, may_queue: bool = False
    ) -> Generator[StreamEvent, None, None]:
        """Yield a completion's parts as they come. Closing the generator aborts the request.

        With `may_queue`, there is no time limit, and the caller must notice a server that hangs.
        """
        body = self._body(fields | {"stream": True})
        timeout = _NO_READ_TIMEOUT if may_queue else None
        response = self._send("POST", "/v1/completions", body, stream=True, timeout=timeout)
        try:
            for line in _lines(response.iter_bytes()):
                if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                    yield _event(json.loads(data))
        except (*_MALFORMED, httpx2.TransportError) as error:
            raise BrokenStream(
                f"The server's stream of tokens broke off: {error!r:.200}."
            ) from error
        finally:
            response.close()

    def timed(self, prompt: str, max_tokens: int) -> Timing:
        """Stream one completion, and return when its first and last tokens arrived."""
        fields = {"prompt": prompt, "max_tokens": max_tokens}
        fields["stream_options"] = {"include_usage": True}
        if self.ignores_eos:
            fields["ignore_eos"] = True
        started, times, text, tokens = time.perf_counter(), [], "", None
        for event in self.stream(fields):
            tokens = event.tokens or tokens
            if event.has_token:
                times.append(time.perf_counter() - started)
                text += event.text
        if not times:
            raise ServerError("The server's stream of tokens is empty.")
        return Timing(times[0], times[-1], text, tokens)

    def _read_sglang(self) -> object:
        """Record SGLang's GPU count and weight memory, and return its version."""
        info = self._optional("/server_info")
        try:
            self.gpus = int(info["tp_size"]) * int(info.get("pp_size", 1))
            each = info["internal_states"][0]["memory_usage"]["weight"]
            self.weights_bytes = round(each * 2**30 * self.gpus)
        except _MALFORMED:
            pass
        return info.get("version")

    def _accepts(self, ask: Callable[[], object]) -> bool:
        try:
            ask()
        except Unreachable:
            raise
        except ServerError:
            return False
        return True

    def _body(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"model": self._card["id"], "temperature": 0} | fields

    def _choice(self, fields: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(
                self._send("POST", "/v1/completions", self._body(fields)).json()["choices"][0]
            )
        except _MALFORMED as error:
            raise ServerError("The server's answer is not a completion.") from error

    def _optional(self, path: str) -> dict[str, Any]:
        """GET a JSON object from a path that not every server has, or else return {}."""
        try:
            return dict(self._send("GET", path).json())
        except (_Refused, *_MALFORMED):
            return {}

    def _send(
        self,
        method: str,
        path: str,
        body: object = None,
        stream: bool = False,
        timeout: httpx2.Timeout | None = None,
    ) -> httpx2.Response:
        backoff = Backoff()
        while True:
            try:
                request = self.http.build_request(
                    method, path, json=body, timeout=timeout or self.http.timeout
                )
                response = self.http.send(request, stream=stream)
                if response.is_success:
                    return response
                said = response.read().decode(errors="replace")
            except httpx2.TransportError as error:
                if isinstance(error, httpx2.ReadTimeout) or not backoff.after_error():
                    raise Unreachable(f"The server cannot be reached: {error}.") from error
            else:
                _wait_or_raise(response, " ".join(redact(said).split())[:300], backoff)
            self.retries += 1


def _lines(parts: Iterator[bytes]) -> Iterator[bytes]:
    """Split at newlines alone. httpx would also split at Unicode's separators, inside a token."""
    rest = b""
    for part in parts:
        *lines, rest = (rest + part).split(b"\n")
        yield from lines
    yield rest


def _event(data: dict[str, Any]) -> StreamEvent:
    if error := data.get("error"):
        if isinstance(error, dict) and error.get("code") in BUSY_STATUSES:
            raise Busy("The server rejected a request after its stream had begun.")
        raise BrokenStream(f"The server sent an error: {redact(str(error))[:300]}")
    choice: dict[str, Any] = next(iter(data["choices"]), {})
    text, finish_reason = choice.get("text") or "", choice.get("finish_reason")
    tokens = (data.get("usage") or {}).get("completion_tokens")
    has_token = bool(text or (choice and not finish_reason))
    return StreamEvent(storable(text), has_token, finish_reason, tokens and int(tokens))


def _wait_or_raise(response: httpx2.Response, error_text: str, backoff: Backoff) -> None:
    """Wait until a request that got this error may be retried, or raise if it may not."""
    status = response.status_code
    if status in BUSY_STATUSES:
        if not backoff.after_busy(response.headers.get("Retry-After")):
            raise Busy(
                f"The server is busy or still loading. After {backoff.waited:.0f} s of waiting, it "
                f"answered {status}: {error_text}"
            )
    elif status in (401, 403) or (response.request.method, status) == ("POST", 404):
        raise Unreachable(f"The server answered {status}: {error_text}")
    elif not (status == 500 and backoff.after_error()):
        raise _Refused(f"The server answered {status}: {error_text}")


def _number(value: Any) -> float:
    """A log-probability from JSON, where NaN is written as null."""
    return math.nan if value is None else float(value)


def _is_greedy(value: float, top: dict[str, float]) -> bool:
    """True if the token with log-probability `value` is the server's first choice.

    vLLM adds the prompt's token to `top` unless it is the first choice. Comparing values alone is
    not enough, since the two often tie in 16 bits.
    """
    return len(top) == 1 and value >= max(top.values())


def map_in_threads(
    ask: Callable[[ItemT], Result], given: Iterable[ItemT], threads: int = _DEFAULT_THREADS
) -> list[Result]:
    """Call `ask` on each item concurrently, and return the results in order."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(ask, given))
