"""An OpenAI-compatible server. Each takes less than the API offers, so it is asked what it can."""

import json
import math
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import httpx2

from quantfront.core.serving import Endpoint
from quantfront.redaction import endpoint_key_variable, redact

Given = TypeVar("Given")
Found = TypeVar("Found")

_AT_ONCE = 16
_TIMEOUT = httpx2.Timeout(1800, connect=10)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class ServerError(Exception):
    """It answered with an error, or with something that is no answer."""


class Unreachable(ServerError):
    """It did not answer, or does not let this worker in. That says nothing of the checkpoint."""


class _Refused(ServerError):
    pass


@dataclass(frozen=True)
class Timing:
    first_token: float  # seconds from the request
    last_token: float
    text: str
    tokens: int | None  # as the server counted them


class Server:
    def __init__(self, endpoint: Endpoint, folder: Path | None = None, alias: str = "") -> None:
        """It should be serving `folder`, or the hub model `alias`."""
        key = os.environ.get(endpoint_key_variable(endpoint.name), "").strip()
        self.endpoint, self._names = endpoint, [each for each in (str(folder or ""), alias) if each]
        self.http = httpx2.Client(
            base_url=endpoint.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None),
            trust_env=endpoint.url.startswith("https"),
        )
        self.weights_bytes: int | None = None
        self.gpus: int | None = None

    @cached_property
    def _card(self) -> dict[str, Any]:
        """The listed model that is asked for: as named, else the one with these files."""
        listed = self._optional("/v1/models").get("data")
        cards = (
            [c for c in listed if isinstance(c, dict) and "id" in c]
            if isinstance(listed, list)
            else []
        )
        if wanted := self.endpoint.model:
            return next((card for card in cards if card["id"] == wanted), {"id": wanted})
        ours = [card for card in cards if (card.get("root") or card["id"]) in self._names]
        # A card without a root may be of any model that the server could fetch.
        served = [card for card in cards if card.get("root")]
        return next(
            iter(ours or (served if len(served) == 1 else [])),
            {"id": next(iter(self._names or [c["id"] for c in cards[:1]]), "")},
        )

    @property
    def is_identified(self) -> bool:
        """Whether it says that it loaded the expected files. A name alone is only a label."""
        return str(self._card.get("root") or "").rstrip("/") in self._names

    @property
    def context_length(self) -> int | None:
        return length if type(length := self._card.get("max_model_len")) is int else None

    @cached_property
    def label(self) -> str:
        maker, version = self._card.get("owned_by"), self._optional("/version").get("version")
        if maker == "sglang":
            version = self._read_sglang()
        name = {"vllm": "vLLM", "sglang": "SGLang"}.get(str(maker))
        return (
            f"{name} {version or ''!s:.40}".strip()
            if name
            else f"the endpoint {self.endpoint.name}"
        )

    @cached_property
    def takes_tokens(self) -> bool:
        return self._accepts(lambda: self.complete([1, 2, 3], 1))

    @cached_property
    def gives_likelihoods(self) -> bool:
        """Some servers take the request for them, and silently leave them out."""
        return self.takes_tokens and self._accepts(lambda: self.likelihoods([1, 2, 3]))

    @cached_property
    def ignores_eos(self) -> bool:
        return self._accepts(lambda: self.complete("One", 1, ignore_eos=True))

    def complete(
        self, prompt: str | list[int], max_tokens: int, **settings: Any
    ) -> tuple[str, bool]:
        """The text, and whether the cap ended it."""
        choice = self._choice({"prompt": prompt, "max_tokens": max_tokens, **settings})
        if not isinstance(text := choice.get("text"), str):
            raise ServerError("Its answer has no text.")
        return text.encode(errors="replace").decode(), choice.get("finish_reason") == "length"

    def likelihoods(self, tokens: list[int]) -> list[tuple[float, bool]]:
        """Of each token after the first, and whether it was the likeliest."""
        choice = self._choice({"prompt": tokens, "max_tokens": 1, "echo": True, "logprobs": 1})
        try:
            given, tops = (
                choice["logprobs"][key][1 : len(tokens)]
                for key in ("token_logprobs", "top_logprobs")
            )
            found = [
                (math.nan, False) if value is None else (float(value), _is_first(value, top))
                for value, top in zip(given, tops, strict=True)
            ]
        except _MALFORMED as error:
            raise _Refused("It gives no log-probabilities for a prompt.") from error
        if len(found) != len(tokens) - 1:
            raise _Refused("It gives log-probabilities for other tokens than it was sent.")
        return found

    def timed(self, prompt: str, max_tokens: int) -> Timing:
        body = self._body({"prompt": prompt, "max_tokens": max_tokens, "stream": True})
        body |= {"stream_options": {"include_usage": True}} | (
            {"ignore_eos": True} if self.ignores_eos else {}
        )
        started, times, text, tokens = time.perf_counter(), [], "", None
        response = self._send("POST", "/v1/completions", body, stream=True)
        try:
            for line in response.iter_lines():
                if line.startswith("data:") and (data := line[5:].strip()) != "[DONE]":
                    event = json.loads(data)
                    tokens = (event.get("usage") or {}).get("completion_tokens", tokens)
                    for choice in event["choices"]:
                        if choice.get("text") or not choice.get("finish_reason"):
                            times.append(time.perf_counter() - started)
                            text += choice.get("text") or ""
            return Timing(times[0], times[-1], text, tokens and int(tokens))
        except (*_MALFORMED, httpx2.TransportError) as error:
            raise ServerError(
                f"Its stream of tokens is empty, or broke off: {error!r:.200}."
            ) from error
        finally:
            response.close()

    def _read_sglang(self) -> object:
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
            raise ServerError("Its answer is not a completion.") from error

    def _optional(self, path: str) -> dict[str, Any]:
        try:
            return dict(self._send("GET", path).json())
        except (_Refused, *_MALFORMED):
            return {}

    def _send(
        self, method: str, path: str, body: object = None, stream: bool = False
    ) -> httpx2.Response:
        try:
            response = self.http.send(
                self.http.build_request(method, path, json=body), stream=stream
            )
            if response.is_success:
                return response
            said = " ".join(redact(response.read().decode(errors="replace")).split())[:300]
        except httpx2.TransportError as error:
            raise Unreachable(f"It cannot be reached: {error}.") from error
        is_shut = response.status_code in (401, 403) or (method, response.status_code) == (
            "POST",
            404,
        )
        raise (Unreachable if is_shut else _Refused)(f"It answered {response.status_code}: {said}")


def _is_first(value: float, top: dict[str, float]) -> bool:
    """vLLM lists the prompt's token beside its first choice. In 16 bits, the two often tie."""
    return len(top) == 1 and value >= max(top.values())


def together(
    ask: Callable[[Given], Found], given: Iterable[Given], most: int = _AT_ONCE
) -> list[Found]:
    with ThreadPoolExecutor(most) as pool:
        return list(pool.map(ask, given))
