"""The sample job: get general text to calibrate on, and text to measure general KL on."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from pydantic import TypeAdapter

from quantfront.core.base import digest
from quantfront.core.evaluation.passages import Document, as_text, avoiding
from quantfront.core.jobs.messages import SampleRequest, SampleResult
from quantfront.core.quantization.calibration_amount import SamplingSize
from quantfront.core.quantization.calibration_mix import CHARS_PER_TOKEN
from quantfront.core.search.spec import ModelSource
from quantfront.interop.data.varied_text import varied_documents
from quantfront.interop.model_source import fetch
from quantfront_worker.context import Context
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.inference.sampler import Passage, as_chat, write_samples
from quantfront_worker.engine.model.loading import read_config
from quantfront_worker.engine.model.tokenizer import context_length, load_tokenizer

# Raise this with any change to the sampler or to its openings.
_SAMPLING_REVISION = 1
_BUILT_IN_SURPLUS = 3  # the planner may double the amount, and its tokens are only estimated
_SAMPLES = TypeAdapter(dict[int, list[Passage]])
_WRITING = "Sampling chat, prose and code from the model"


def run(request: SampleRequest, context: Context) -> SampleResult:
    context.report(0, "Fetching the model")
    artifacts, size = context.artifacts, request.size
    tokenizer = load_tokenizer(folder := fetch(request.source, weights=False))
    held_out: list[Passage] = []
    written: list[Passage] = []
    if size and (samples := _samples(request.source, size, context)):
        held_out = [passage for sample in samples[: size.held_out] for passage in sample]
        written = [passage for sample in samples[size.held_out :] for passage in sample]

    avoided = [text for key in request.scored for text in artifacts.text(key)]
    for passage in held_out:
        text = tokenizer.decode(passage.tokens[passage.start :], skip_special_tokens=True)
        avoided += filter(None, [text.strip()])
    is_clean = avoiding(avoided)
    lengths = {tokenizer.decode(passage.tokens): len(passage.tokens) for passage in written}
    own = [text for text in lengths if is_clean(text)]
    varied = filter(is_clean, varied_documents())
    built_in = list(_built_in(tokenizer, varied, _BUILT_IN_SURPLUS * request.tokens))
    return SampleResult(
        sampled=artifacts.save_text([{"verbatim": text} for text in own]) if own else None,
        sampled_tokens=sum(lengths[text] for text in own),
        length=context_length(read_config(folder), request.length),
        built_in=artifacts.save_text(built_in) if built_in else None,
        held_out=artifacts.save_text([p.model_dump() for p in held_out]) if held_out else None,
    )


def _samples(source: ModelSource, size: SamplingSize, context: Context) -> list[list[Passage]]:
    """The model's samples, the held-out ones first. Empty if it is too large to generate here.

    They are cached after each batch, so a stopped job goes on, and a larger amount adds to them.
    The key leaves out the device, the batch and the libraries. Those might change a drawn token,
    and searches on one model should share their text, and so their builds.
    """
    model_key = source.model_copy(update={"within": None})
    entry = context.artifacts.screen(digest("sampled", _SAMPLING_REVISION, model_key, size.length))
    done: dict[int, list[Passage]] = {}
    for stored in entry.versions():  # each holds one batch
        done |= _SAMPLES.validate_json(stored)
    wanted = range(size.held_out + size.samples)
    if not (missing := [number for number in wanted if number not in done]):
        return [done[number] for number in wanted]
    model = EvaluatedModel.of_source(source, fetch(source), context.artifacts)
    model.say = lambda message: context.report(0, message)
    steps, total = count(), len(missing) * size.length

    def on_step() -> None:
        context.report(min(next(steps) * size.batch / total, 1), _WRITING)

    while missing:
        batch = missing[: size.batch]
        if new := write_samples(model.runner, model.tokenizer, batch, size.length, on_step):
            done, missing = done | new, missing[size.batch :]
            entry.write(_SAMPLES.dump_json(new))
        elif smaller := size.halved():
            model.unload()
            size = smaller
        else:
            print("The model does not fit in this job's memory, so it wrote no text.")
            break
    model.unload()
    return [] if missing else [done[number] for number in wanted]


def _built_in(tokenizer: Any, documents: Iterator[Document], tokens: int) -> Iterator[Document]:
    """Yield about this many tokens of the documents, with chats in the model's template."""
    left = tokens * CHARS_PER_TOKEN
    while left > 0 and (document := next(documents, None)):
        left -= len(as_text(document))
        chat = as_chat(tokenizer, document, to_answer=False) if isinstance(document, list) else None
        yield {"verbatim": chat} if chat else as_text(document)
