"""KL on held-out text at equal bytes: Quantfront, llm-compressor, auto-round and ModelOpt.

Usage: python -m benchmarks.kl_against_peers RESULTS [--data FOLDER --row ROW --tool TOOL]

A run builds one row with one tool, scores the exported files, and keeps the result in RESULTS. It
then prints the table of all that RESULTS holds, as it does without a row and a tool. FOLDER has
WikiText-2, GSM8K and ARC-Easy, in the files that `texts` and `questions` name. With `--export
CHECKPOINT` in place of a row and a tool, a run prints that checkpoint's scores.
"""

import argparse
import json
import random
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from benchmarks.kl_tools import ROWS, TOOLS, Job
from quantfront.core.base import digest
from quantfront.interop.model_source import fetch, pin_hub_model
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.cpu.matmul import fastest_linears
from quantfront_worker.engine.inference.likelihoods import LikelihoodScorer
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.model.tokenizer import load_tokenizer
from tests.support.loading import load_checkpoint, mean_kl
from tests.support.task_files import rows_of

KINDS = ("prose", "chat", "code")
SAMPLES, LENGTH, WINDOWS = 16, 256, 6  # calibration samples, and held-out windows of each kind


@dataclass(frozen=True)
class Result:
    bits: float
    seconds: float  # of CPU time, from loading the model to the finished export
    kl: list[float]  # of each held-out window, one kind after another
    answers: list[int]  # to the first questions of ARC-Easy, in a fixed shuffled order

    def of_kind(self, index: int) -> float:
        size = len(self.kl) // len(KINDS)
        return fmean(self.kl[index * size :][:size])

    def cells(self, baseline: list[int]) -> str:
        """Table cells: bits, each kind's KL, the mean KL, and the share of answers that changed."""
        kls = " | ".join(f"{kl:.4f}" for kl in (*map(self.of_kind, range(3)), fmean(self.kl)))
        return f"{self.bits:.2f} | {kls} | {fmean(map(int.__ne__, baseline, self.answers)):.1%}"


def texts(data: Path, tokenizer: Any, held_out: bool) -> list[str]:
    """Prose, chat and code. The held-out text shares no file with the calibration text."""
    prose = data / ("wikitext2_test.txt" if held_out else "wikitext2_valid.txt")
    problems = rows_of(data / ("gsm8k_test.jsonl" if held_out else "gsm8k_train_first512.jsonl"))
    chats = (
        [{"role": "user", "content": p["question"]}, {"role": "assistant", "content": p["answer"]}]
        for p in problems[:512]
    )
    paths = sysconfig.get_paths()
    code = Path(paths["purelib"], "pip", "_internal").rglob("*.py")
    if not held_out:
        code = Path(paths["stdlib"]).glob("*.py")
    return [
        prose.read_text("utf-8")[:600_000],
        "".join(tokenizer.apply_chat_template(chat, tokenize=False) for chat in chats),
        "".join(path.read_text("utf-8")[:4000] for path in sorted(code)),
    ]


def windows(text: str, tokenizer: Any, count: int) -> Tensor:
    """`count` windows of tokens, spread evenly over the text."""
    tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
    every = tokens[: len(tokens) // LENGTH * LENGTH].view(-1, LENGTH)
    return every[:: len(every) // count][:count]


def questions(data: Path) -> list[dict[str, Any]]:
    every = rows_of(data / "arc_easy_test.jsonl")
    return random.Random(0).sample(every, len(every))


class Bench:
    """One model with its text. The baseline's outputs are kept in `results`."""

    def __init__(self, results: Path, model: Path, data: Path) -> None:
        self._results, self._model, self._questions = results, model, questions(data)
        self._tokenizer = tokenizer = load_tokenizer(model)
        kinds = [windows(text, tokenizer, SAMPLES) for text in texts(data, tokenizer, False)]
        # Each kind gives every third of its windows, so that the samples take turns.
        self._samples = torch.stack([kinds[index % 3][index] for index in range(SAMPLES)])
        held_out = texts(data, tokenizer, True)
        self._held_out = torch.cat([windows(text, tokenizer, WINDOWS) for text in held_out])
        tokens = (self._samples.tolist(), self._held_out.tolist())
        setup, path = digest(str(model.resolve()), tokens, self._questions), results / "setup.txt"
        results.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.read_text() != setup:
            raise SystemExit(f"{results} has results for another model or text. Name a new folder.")
        path.write_text(setup)

    def measure(self, row: str, tool: str, count: int) -> None:
        """Build and score one cell of the table, on `count` questions."""
        with tempfile.TemporaryDirectory() as out:
            start = time.process_time()
            TOOLS[tool][0](Job(self._model, row, self._samples, Path(out)))
            seconds = time.process_time() - start
            (config,) = Path(out).rglob("config.json")
            if _has_input_scales(config.parent) != (row == "nvfp4"):
                raise SystemExit(f"{tool} does not treat activations as the row {row} asks.")
            result = self.score(config.parent, count, seconds)
        _write(self._results / f"{row}.{tool}.json", asdict(result))

    def score(self, export: Path, count: int, seconds: float = 0) -> Result:
        """Score an export of the model on the held-out text, and on `count` questions."""
        pairs = zip(self._baseline(count), self._log_probs(export), strict=True)
        kl = [mean_kl(theirs.float().log_softmax(-1), ours) for theirs, ours in pairs]
        return Result(self._bits(export), seconds, kl, self._answers(export, count))

    def _baseline(self, count: int) -> Tensor:
        path, answers = self._results / "baseline.pt", self._results / "baseline.json"
        if not path.exists():
            outputs = torch.stack([each.half() for each in self._log_probs(self._model)])
            torch.save(outputs, partial := path.with_suffix(".partial"))
            partial.replace(path)
        if not answers.exists() or len(_baseline_answers(self._results)) < count:
            _write(answers, self._answers(self._model, count))
        loaded: Tensor = torch.load(path, mmap=True)
        return loaded

    def _log_probs(self, folder: Path) -> Iterator[Tensor]:
        model = load_checkpoint(folder)
        for window in self._held_out:
            with torch.no_grad(), fastest_linears(model.device):
                logits = model(window[None].to(model.device), use_cache=False).logits
            yield logits[0].float().log_softmax(-1).cpu()

    def _answers(self, folder: Path, count: int) -> list[int]:
        """The likeliest choice for each question, with the prompt of lm-eval's `arc_easy`."""
        asked, requests = self._questions[:count], []
        for question in asked:
            prompt = self._tokenizer(f"{question['query']}\nAnswer:").input_ids
            for choice in question["choices"]:
                tokens = self._tokenizer(f" {choice}", add_special_tokens=False).input_ids
                requests.append((prompt + tokens[:-1], tokens))
        found = iter(LikelihoodScorer(Runner(ReferenceModel(folder))).likelihoods(requests))
        by_question = [[next(found)[0] for _ in each["choices"]] for each in asked]
        return [scores.index(max(scores)) for scores in by_question]

    def _bits(self, folder: Path) -> float:
        """Stored bits per decoder weight. Float32 scales count as 16 bits, as from BF16."""
        decoder, stored = {m.name: m.parameters for m in read_structure(self._model).decoder}, 0
        for path in folder.glob("*.safetensors"):
            with safe_open(path, "pt") as file:
                for key in (k for k in file.offset_keys() if k.rpartition(".")[0] in decoder):
                    if key.endswith((".qzeros", ".g_idx")):  # constants, for symmetric weights
                        continue
                    tensor = file.get_tensor(key)
                    stored += tensor.nbytes // (2 if tensor.dtype == torch.float32 else 1)
        return 8 * stored / sum(decoder.values())


def _has_input_scales(folder: Path) -> bool:
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            if any(
                key.endswith(("input_scale", "input_global_scale")) for key in file.offset_keys()
            ):
                return True
    return False


def _baseline_answers(results: Path) -> list[int]:
    answers: list[int] = json.loads((results / "baseline.json").read_text())
    return answers


def _write(path: Path, content: object) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content))
    partial.replace(path)


def table(results: Path) -> Iterator[str]:
    """Yield the table's lines, then for each row the ratio to its best peer and what is missing."""
    found = {
        (row, tool): Result(**json.loads(path.read_text()))
        for row in ROWS
        for tool in TOOLS
        if (path := results / f"{row}.{tool}.json").exists()
    }
    if not found:
        raise SystemExit(f"{results} has no results yet. Give --data, --row and --tool.")
    count = min(len(each.answers) for each in found.values())
    baseline = _baseline_answers(results)[:count]
    yield f"| Row | Tool | Bits | Prose | Chat | Code | Mean | Changed, of {count} | Seconds |"
    yield "|---" * 9 + "|"
    for (row, tool), each in found.items():
        yield f"| {row} | {tool} | {each.cells(baseline)} | {each.seconds:.0f} |"
    yield ""
    for row in ROWS:
        peers = {tool: each for (of, tool), each in found.items() if of == row}
        missing = [tool for tool, (_, rows) in TOOLS.items() if row in rows and tool not in peers]
        sentences = [f"Not measured: {', '.join(missing)}."] if missing else []
        if (ours := peers.pop("quantfront", None)) and peers:
            best = min(peers, key=lambda tool: fmean(peers[tool].kl))
            sentences.insert(0, f"{_ratio(ours.kl, peers[best].kl)} times the KL of {best}.")
        yield f"- {row}: {' '.join(sentences)}"


def _ratio(ours: list[float], theirs: list[float]) -> str:
    """The ratio of the means, with its standard error over paired windows by the delta method."""
    ratio = fmean(ours) / fmean(theirs)
    spread = stdev(one - ratio * other for one, other in zip(ours, theirs, strict=True))
    return f"{ratio:.2f} ± {spread / len(ours) ** 0.5 / fmean(theirs):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--row", choices=ROWS)
    parser.add_argument("--tool", choices=TOOLS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", type=int, default=2376, help="of ARC-Easy (default: all)")
    parser.add_argument("--export", type=Path, help="score this checkpoint, and build nothing")
    given = parser.parse_args()
    if not (given.data or given.row or given.tool or given.export):
        print("\n".join(table(given.results)))
        return
    if not (given.data and (given.export or (given.row and given.tool))):
        parser.error("A run needs --data, and either --row and --tool, or --export.")
    if not given.export and given.row not in (rows := TOOLS[given.tool][1]):
        parser.error(f"{given.tool} has only these rows: {', '.join(rows)}.")
    if given.questions < 1:
        parser.error("--questions must be at least 1.")
    with redirect_stdout(sys.stderr):
        bench = Bench(given.results, fetch(pin_hub_model(given.model, None)), given.data)
        if given.export:
            cells = bench.score(given.export, given.questions).cells(
                _baseline_answers(given.results)
            )
            lines = ["Bits | Prose | Chat | Code | Mean | Changed", cells]
        else:
            bench.measure(given.row, given.tool, given.questions)
            lines = list(table(given.results))
    print("\n".join(lines))


if __name__ == "__main__":
    main()
