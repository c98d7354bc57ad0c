"""What Quantfront uses of vLLM's and SGLang's APIs, answered by the reference loader.

The real servers that run on a CPU and install beside the tests give no log-probabilities.
"""

import functools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

from quantfront_worker.engine.model.tokenizer import load_tokenizer
from tests.support.loading import load_checkpoint

_MODEL_LOCK = threading.Lock()
_ENDINGS = {True: "length", False: "stop"}


class _Model:
    """A checkpoint's outputs, each computed once, since tests ask for the same ones many times."""

    def __init__(self, folder):
        self._model, self.tokenizer = load_checkpoint(folder), load_tokenizer(folder)
        self.logits = functools.cache(self._logits)
        self.generate = functools.cache(self._generate)

    @torch.no_grad()
    def _logits(self, tokens):
        return self._model(torch.tensor([tokens])).logits[0]

    def _generate(self, tokens, max_tokens, penalty):
        output = self._model.generate(
            torch.tensor([tokens]),
            max_new_tokens=max_tokens,
            do_sample=False,
            repetition_penalty=penalty,
        )
        return self.tokenizer.decode(output[0, len(tokens) :], skip_special_tokens=True)


_model_in = functools.lru_cache(maxsize=4)(_Model)


def make_server(
    folder,
    broken=False,
    key=None,
    context=128,
    noise=0,
    maker="vllm",
    logit_scale=1,
    echoes=True,
    shares=True,
    shared_error=0,
    other_models=(),
    turn_away=lambda body: None,
    script=lambda body: None,
):
    """`turn_away` sees each completion's body, and may give a status and a Retry-After for it.

    With `shares`, it has its maker's way to score a choice, which is off by `shared_error`.
    `script` sees a request's body with its prompt as text, and may give the text to answer with.
    That is cut at `max_tokens` characters. Chat completions need a script.
    """
    model = _model_in(folder)
    card = {"id": "served", "root": str(folder), "owned_by": maker, "max_model_len": context}
    cards = [card, *({"id": name, "owned_by": maker} for name in other_models)]
    pages = {"/health": {}, "/version": {"version": "0.0"}, "/v1/models": {"data": cards}}

    def log_probs(tokens):
        return (model.logits(tuple(tokens)) * logit_scale).log_softmax(-1) - shared_error

    def as_sglang_generates(body):
        tokens, start = body["input_ids"], body["logprob_start_len"]
        pairs = list(zip(log_probs(tokens)[start:], tokens[start + 1 :], strict=False))
        given = [(float(row[token]), token, None) for row, token in pairs]
        tops = [[(float(row.max()), int(row.argmax()), None)] for row, _ in pairs]
        return {
            "input_token_logprobs": [(None, tokens[start], None), *given],
            "input_top_logprobs": [None, *tops],
        }

    def answer(body):
        prompt = body["prompt"]
        tokens = tuple(model.tokenizer(prompt).input_ids if isinstance(prompt, str) else prompt)
        if body.get("echo") and echoes:
            rows = model.logits(tokens)[:-1] * logit_scale
            rows = (rows + noise * torch.randn_like(rows)).log_softmax(-1)
            given = rows.gather(1, torch.tensor(tokens)[1:, None])[:, 0].tolist()
            tops = [{"top": value} for value in rows.amax(-1).tolist()]
            logprobs = {"token_logprobs": [None, *given, 0], "top_logprobs": [None, *tops, {}]}
            return {"text": "", "logprobs": logprobs}
        if body.get("logprob_token_ids") and shares:
            row = log_probs(tokens)[-1]
            ids = [int(row.argmax()), *body["logprob_token_ids"]]
            top = {f"token_id:{each}": float(row[each]) for each in ids}
            return {"text": "", "logprobs": {"tokens": [*top][:1], "top_logprobs": [top]}}
        if body.get("logprobs") and not body.get("echo"):
            top = (model.logits(tokens)[-1] * logit_scale).log_softmax(-1).topk(body["logprobs"])
            tops = [dict(zip(map(str, top.indices.tolist()), top.values.tolist(), strict=True))]
            return {"text": "", "logprobs": {"top_logprobs": tops}}
        if (text := script(body | {"prompt": model.tokenizer.decode(tokens)})) is not None:
            is_capped = len(text) > body["max_tokens"]
            return {"text": text[: body["max_tokens"]], "finish_reason": _ENDINGS[is_capped]}
        text = model.generate(tokens, body["max_tokens"], body.get("repetition_penalty", 1.0))
        return {"text": "!" * len(text) if broken else text, "finish_reason": "length"}

    def chat(body):
        text = script(body | {"prompt": body["messages"][-1]["content"]})
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 9, "completion_tokens": len(text), "total_tokens": 9 + len(text)}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
        return head | {"choices": [choice | {"index": 0}], "usage": usage}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200 if self.path in pages else 404, json.dumps(pages.get(self.path)))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if key and (sent := self.headers["Authorization"]) != f"Bearer {key}":
                return self.send(401, f"{sent} is not the key.")
            with _MODEL_LOCK:
                if refusal := turn_away(body):
                    return self.send(refusal[0], "Not now.", {"Retry-After": refusal[1]})
                if self.path == "/generate":
                    meta_info = shares and as_sglang_generates(body)
                    return self.send(200 if shares else 404, json.dumps({"meta_info": meta_info}))
                if self.path == "/v1/chat/completions":
                    return self.send(
                        200, json.dumps(chat(body)), {"Content-Type": "application/json"}
                    )
                choice = answer(body)
            if not body.get("stream"):
                return self.send(200, json.dumps({"choices": [choice]}))
            parts = [{"text": char} for char in choice["text"]]
            parts += [{"text": "", "finish_reason": choice["finish_reason"]}]
            events = (json.dumps({"choices": [each]}, ensure_ascii=False) for each in parts)
            return self.send(200, "".join(f"data: {each}\n\n" for each in (*events, "[DONE]")))

        def send(self, status, text, headers=None):
            self.send_response(status)
            for name, value in (headers or {}).items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):  # a client ends an answer by hanging up
                self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 64
    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)
