"""Check all that a spec names, and pin it. Nothing is stored unless all of it is sound."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quantfront.core.passages import PASSAGE_CHARS, calibration_text, split, to_passages
from quantfront.core.recipe import Calibration
from quantfront.core.spec import MIN_PASSAGES, Benchmark, ModelSource, Spec, Target
from quantfront.formats.errors import FormatError
from quantfront.formats.model_source import pin_folder, pin_hub_model
from quantfront.formats.text import BUILT_IN, built_in_passages, read_text
from quantfront.services.errors import InvalidInput, Problem
from quantfront.services.validation import suggestion
from quantfront.services.workspace import Workspace


def pin(workspace: Workspace, spec: Spec, base: Path | None) -> tuple[ModelSource, Target]:
    """A local caller gives the `base` of relative paths, and may name any path.

    Without it, paths must lie in the folders that the operator allows.
    """
    intake = _Intake(base, workspace.settings.allowed_paths)
    scored, held_out = [], []
    for position, benchmark in enumerate(spec.benchmarks):
        with intake.checking(f"benchmarks.{position}"):
            name, passages = intake.text(benchmark.name)
            to_score, spare = split(passages)
            if len(to_score) < MIN_PASSAGES:
                raise FormatError(
                    f"{name} is too short: without repeats it gives {len(to_score)} passages to "
                    f"score. {MIN_PASSAGES} are needed, about {MIN_PASSAGES * PASSAGE_CHARS * 2:,} "
                    "characters of text."
                )
            scored.append((name, benchmark, to_score))
            held_out.append((name, spare))
    with intake.checking("benchmarks"):
        for name, count in Counter(name for name, _, _ in scored).items():
            if count > 1:
                raise FormatError(f"Two benchmarks are called {name}. Remove or rename one.")
    named = []
    for position, entry in enumerate(spec.calibration.data):
        with intake.checking(f"calibration.data.{position}"):
            named.append(intake.text(entry))
    sources = named or held_out
    calibration = calibration_text(
        (passages for _, passages in sources), (p for _, _, passages in scored for p in passages)
    )
    with intake.checking("calibration.data"):
        if not calibration and not intake.problems:
            raise FormatError(
                "No text is left that does not overlap the benchmarks. Name other text."
            )
    with intake.checking("model"):
        source = intake.model(spec.model, spec.revision)
    if intake.problems:
        raise InvalidInput("The spec is not valid.", intake.problems)

    save_text = workspace.artifacts.save_text
    return source, Target(
        objective=spec.objective,
        family=spec.family,
        rule=spec.rule,
        runtime=spec.runtime,
        budget=spec.budget,
        benchmarks=tuple(
            Benchmark(
                name=name,
                text=save_text(passages),
                available=len(passages),
                passages=min(benchmark.passages, len(passages)),
                limit=benchmark.limit or spec.limit,
            )
            for name, benchmark, passages in scored
        ),
        calibration=Calibration(
            sources=tuple(name for name, _ in sources),
            text=save_text(calibration),
            samples=spec.calibration.samples,
            length=spec.calibration.length,
        ),
    )


class _Intake:
    def __init__(self, base: Path | None, allowed: tuple[Path, ...]) -> None:
        self._base = base
        self._allowed = allowed
        self.problems: list[Problem] = []

    @contextmanager
    def checking(self, field: str) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            self.problems.append(Problem(field=field, message=str(error)))
        except OSError as error:
            self.problems.append(Problem(field=field, message=f"{error.strerror}."))

    def text(self, entry: str) -> tuple[str, list[str]]:
        if (name := entry.lower().replace("_", "-")) in BUILT_IN:
            return name, built_in_passages(name)
        if not entry.lower().endswith(".txt"):
            raise FormatError(
                f"'{entry}' is unknown. Use {', '.join(BUILT_IN)} or the path of a .txt file."
                + suggestion(entry, BUILT_IN)
            )
        return Path(entry).name, to_passages(read_text(self._path(entry)))

    def model(self, entry: str, revision: str | None) -> ModelSource:
        is_path = entry.startswith(("/", ".", "~")) or (
            self._base and (self._base / entry).exists()
        )
        if not is_path:
            return pin_hub_model(entry, revision)
        if revision:
            raise FormatError("A folder has no revisions. Remove 'revision'.")
        return pin_folder(self._path(entry))

    def _path(self, entry: str) -> Path:
        if self._base:
            return (
                self._base / (Path(entry).expanduser() if entry[:2] == "~/" else entry)
            ).resolve()
        path = Path(entry).resolve()
        if not Path(entry).is_absolute() or not any(map(path.is_relative_to, self._allowed)):
            raise FormatError(
                f"'{entry}' is not an absolute path inside a folder that this server may read. "
                "Its operator lists those in QUANTFRONT_ALLOWED_PATHS."
            )
        return path
