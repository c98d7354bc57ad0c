"""Validate a spec's benchmarks and read their files. A worker reads lm-eval tasks later."""

from dataclasses import dataclass, field
from pathlib import Path

from quantfront.core.base import Finding
from quantfront.core.evaluation.benchmark import (
    DEFAULT_PASSAGES,
    MIN_ITEMS,
    Benchmark,
    BenchmarkSpec,
    Task,
    TaskSettings,
    VerdictPolicy,
)
from quantfront.core.evaluation.passages import PASSAGE_CHARS, Document, split
from quantfront.core.evaluation.sample_size import cannot_decide, holding_out
from quantfront.interop.data import questions
from quantfront.interop.data.questions import Question
from quantfront.interop.data.task_names import task_names
from quantfront.interop.data.text import BUILT_IN
from quantfront.interop.data.workbook import refuse_other_workbooks
from quantfront.interop.errors import FormatError
from quantfront.services.caller import LocalCaller
from quantfront.services.inputs import Inputs
from quantfront.services.specs.harness_tasks import harness_task
from quantfront.services.validation import suggestion
from quantfront.settings import Settings

_TASK_FILES = (".yaml", ".yml")


@dataclass
class Benchmarks:
    """Collects a spec's benchmarks, with the text that calibration must avoid or may use."""

    inputs: Inputs
    settings: Settings
    limit: float
    is_tracking: bool  # in track mode, a name only refers to imported results
    pinned: list[Benchmark] = field(default_factory=list)
    imported: list[Benchmark] = field(default_factory=list)  # those of `pinned` that run elsewhere
    scored: list[str] = field(default_factory=list)  # calibration data must not overlap this
    held_out: dict[str, list[Document]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # warnings about question files
    read_files: dict[str, list[Question]] = field(default_factory=dict)  # by the file's name

    def add(self, asked: BenchmarkSpec) -> None:
        benchmark = self._pin(asked)
        with self.inputs.checking("benchmarks"):
            if any(each.name.casefold() == benchmark.name.casefold() for each in self.pinned):
                raise FormatError(
                    f"Two benchmarks are called {benchmark.name}. Remove or rename one."
                )
        self.pinned.append(benchmark)
        if asked.imported and not self.is_tracking:
            self.imported.append(benchmark)

    @property
    def own(self) -> tuple[Benchmark, ...]:
        """The benchmarks that are not marked as imported."""
        return tuple(each for each in self.pinned if each not in self.imported)

    def undecidable(self, policy: VerdictPolicy) -> dict[str, Finding]:
        """The texts and files of questions that are too small for any recipe to pass, by field."""
        errors = (cannot_decide(self.as_read(each, policy), policy) for each in self.pinned)
        return {f"benchmarks.{position}": error for position, error in enumerate(errors) if error}

    def as_read(self, benchmark: Benchmark, policy: VerdictPolicy) -> Benchmark:
        """A file of questions as a worker will find it. Any other benchmark is left as it is."""
        if not (benchmark.task and (found := self.read_files.get(benchmark.name))):
            return benchmark
        samples = benchmark.repeats > 1 or bool(benchmark.task.generation.temperature)
        generates = not found[0]["choices"]
        task = benchmark.task.model_copy(
            update={"generates": generates, "samples": generates and samples}
        )
        items = min(benchmark.items or len(found), len(found))
        read = benchmark.model_copy(update={"available": len(found), "items": items, "task": task})
        return read if benchmark.items else holding_out(read, policy)

    def _pin(self, asked: BenchmarkSpec) -> Benchmark:
        entry = asked.name.lower()
        benchmark = Benchmark(
            name=asked.name,
            items=asked.items or 0,
            limit=asked.limit or self.limit,
            published=asked.published,
            task=Task(
                source=asked.name, **{key: getattr(asked, key) for key in TaskSettings.model_fields}
            ),
        )
        if self.is_tracking or asked.imported:
            return benchmark
        assert benchmark.task
        if asked.harness:
            harness = harness_task(asked, asked.harness, self.inputs, self.settings)
            own = benchmark.task.model_copy(update={"harness": harness, "generates": True})
            return benchmark.model_copy(update={"name": harness.label, "task": own})
        if entry.replace("_", "-") in BUILT_IN or entry.endswith(".txt"):
            return benchmark.model_copy(update=self._text(asked))
        refuse_other_workbooks(asked.name)
        task = self._questions(asked) if entry.endswith(questions.SUFFIXES) else self._task(asked)
        is_file = entry.endswith(questions.SUFFIXES + _TASK_FILES)
        name = Path(asked.name).name if is_file else task["source"]
        rows = task.pop("rows", "")
        return benchmark.model_copy(
            update={"name": name, "rows": rows, "task": benchmark.task.model_copy(update=task)}
        )

    def _text(self, asked: BenchmarkSpec) -> dict[str, object]:
        name, passages = self.inputs.text(asked.name)
        if task_keys := [
            key
            for key, value in asked.model_dump(exclude_defaults=True).items()
            if key in TaskSettings.model_fields
        ]:
            raise FormatError(f"{name} is plain text, so `{task_keys[0]}` does not apply to it.")
        to_score, held_out = split(passages)
        if len(to_score) < MIN_ITEMS:
            raise FormatError(
                f"{name} is too short: without repeats it gives {len(to_score)} passages to "
                f"score. {MIN_ITEMS} are needed, about {MIN_ITEMS * PASSAGE_CHARS * 2:,} "
                "characters of text."
            )
        self.scored += to_score
        self.held_out[name] = list(held_out)
        return {
            "name": name,
            "task": None,
            "text": self.inputs.keep(to_score),
            "available": len(to_score),
            "items": min(asked.items or DEFAULT_PASSAGES, len(to_score)),
        }

    def _questions(self, asked: BenchmarkSpec) -> dict[str, object]:
        path = self.inputs.path(asked.name)
        file = questions.read_question_file(path)
        found = file.questions
        self.findings += file.findings
        needed = max(MIN_ITEMS, (asked.fewshot or 0) + 1)
        if len(found) < needed:
            raise FormatError(
                f"{path.name} has {len(found)} different questions, and {needed} are needed."
            )
        metrics = questions.metrics_of(found)
        if asked.metric and asked.metric.lower() not in metrics:
            raise FormatError(
                f"{path.name} has no metric '{asked.metric}'. Choose from: {', '.join(metrics)}."
            )
        if asked.repeats > 1 and found[0]["choices"]:
            raise FormatError(
                f"{path.name} is scored by the likeliest choice, which is the same every time. "
                "Remove `repeats`."
            )
        self.scored += [each["question"] for each in found]
        self.read_files[Path(asked.name).name] = found
        return {
            "source": Path(asked.name).name,
            "questions": self.inputs.keep(found),
            "rows": self.inputs.keep(file.rows),
        }

    def _task(self, asked: BenchmarkSpec) -> dict[str, object]:
        folders, source, caller = self.settings.task_folders, asked.name, self.inputs.caller
        directory = caller.working_directory if isinstance(caller, LocalCaller) else None
        if source.lower().endswith(_TASK_FILES):
            path = self.inputs.task_file(source)
            source, directory = str(path), directory or path.parent
        elif (names := task_names(folders)) is not None and source not in names:
            other_cases = [name for name in names if name.lower() == source.lower()]
            if not other_cases:
                raise FormatError(
                    f"'{source}' is unknown. Use {', '.join(BUILT_IN)}, an lm-eval task, or a "
                    ".txt, .jsonl, .csv, .xlsx or .yaml file."
                    + suggestion(source, [*BUILT_IN, *names])
                )
            source = min(other_cases)
        elif "/" in source:  # lm-eval would open it as a file
            raise FormatError(f"'{source}' is neither a task's name nor a .yaml file.")
        return {
            "source": source,
            "folders": tuple(map(str, folders)),
            "directory": str(directory or next(iter(folders), "/")),
            "may_run_answers": self.settings.run_generated_code,
        }
