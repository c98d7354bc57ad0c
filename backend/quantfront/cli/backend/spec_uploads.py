"""Start a search on a server from a spec that names files on this machine.

Questions and text are uploaded, and recipe files are put into the request. A server stores an
upload under its content's digest, so the same files give the same request, which a key recognizes.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from quantfront import schemas
from quantfront.cli.output.terminal import say
from quantfront.cli.paths import absolute, model_name
from quantfront.client import Client
from quantfront.core.base import Section
from quantfront.core.evaluation.benchmark import BenchmarkSpec
from quantfront.core.search.recipe_spec import CalibrationSpec, DataSpec, RecipeSpec, Sweep
from quantfront.core.search.spec import Spec
from quantfront.interop.data.documents import HUB_PREFIX
from quantfront.interop.data.text import read_bytes
from quantfront.interop.errors import FormatError
from quantfront.services.specs.previews import UPLOAD_SUFFIXES
from quantfront.services.specs.recipe_drafts import (
    applied_to_file,
    is_recipe_file,
    read_recipe_file,
)

SectionT = TypeVar("SectionT", bound=Section)
SourceT = TypeVar("SourceT", BenchmarkSpec, DataSpec)

_TASK_FILE = re.compile(r"\.(ya?ml|py([@:][\w.-]+)?)$", re.IGNORECASE)


def create_search(client: Client, spec: Spec, spec_folder: Path, key: str | None) -> schemas.Search:
    """Send the spec with its local files. Relative paths in it start at `spec_folder`."""
    files = LocalFiles(client, spec_folder)
    # A search that only tracks takes its baseline's results as an import, which can carry files.
    tracked_results = spec.baseline_results if spec.mode == "track" else None
    baseline = files.local_path(tracked_results) if tracked_results else None
    sent = files.spec(spec.model_copy(update={"baseline_results": None}) if baseline else spec)
    search = client.create_search(sent.model_dump(mode="json", exclude_unset=True), key=key)
    if baseline:
        client.import_results(search.id, baseline=baseline)
    return search


class LocalFiles:
    """Rewrites the parts of a request so that a server can read the files that they name."""

    def __init__(self, client: Client, folder: Path) -> None:
        self._client = client
        self._folder = folder
        self._uploaded: dict[Path, str] = {}

    def spec(self, spec: Spec) -> Spec:
        changes = {
            "baseline_results": spec.baseline_results and self._absolute(spec.baseline_results),
            "earlier_work": spec.earlier_work and self._absolute(spec.earlier_work),
        }
        if spec.mode == "track":  # its model and benchmarks are only names
            return _changed(spec, **changes)
        return _changed(
            spec,
            **changes,
            model=model_name(spec.model, self._folder),
            benchmarks=self.benchmarks(spec.benchmarks),
            calibration=self._calibration(spec.calibration),
            recipes=tuple(map(self._recipe, spec.recipes)),
            sweep=spec.sweep and self._sweep(spec.sweep),
        )

    def benchmarks(self, benchmarks: Iterable[BenchmarkSpec]) -> tuple[BenchmarkSpec, ...]:
        """Upload the benchmarks' files. An imported benchmark has only a name."""
        return tuple(each if each.imported else self._source(each) for each in benchmarks)

    def local_path(self, entry: str) -> Path | None:
        """Return the path that `entry` names here, or None if only the server can have it."""
        path = Path(self._absolute(entry))
        try:
            path.stat()
        except OSError as error:
            if Path(entry).is_absolute():
                return None
            raise FormatError(f"{path} cannot be read: {error.strerror}.") from error
        return path

    def _source(self, source: SourceT) -> SourceT:
        return _changed(source, name=self._source_name(source.name))

    def _source_name(self, name: str) -> str:
        if _TASK_FILE.search(name):  # it can run code, so it is never uploaded
            return self._absolute(name)
        is_file = name.lower().endswith(UPLOAD_SUFFIXES) and not name.lower().startswith(HUB_PREFIX)
        if not is_file or not (path := self.local_path(name)):
            return name
        if path not in self._uploaded:
            read_bytes(path)  # refuses a folder, or a file over the limit, before it is sent
            self._uploaded[path] = self._client.upload(path)
            say(f"Uploaded {path.name}.")
        return self._uploaded[path]

    def _calibration(self, calibration: CalibrationSpec) -> CalibrationSpec:
        """Upload the files of text, apart from those of a saved recipe, which the server holds."""
        stored = calibration.stored.sources if calibration.stored else ()
        data = tuple(
            each if each.name in stored else self._source(each) for each in calibration.data
        )
        return _changed(calibration, data=data)

    def _recipe(self, recipe: RecipeSpec) -> RecipeSpec:
        if recipe.base and is_recipe_file(recipe.base) and (path := self.local_path(recipe.base)):
            recipe = applied_to_file(recipe, read_recipe_file(path))
        return _changed(
            recipe, calibration=recipe.calibration and self._calibration(recipe.calibration)
        )

    def _sweep(self, sweep: Sweep) -> Sweep:
        mixes = tuple(map(self._calibration, sweep.grid.calibration))
        recipe = sweep.recipe and self._recipe(sweep.recipe)
        return _changed(sweep, recipe=recipe, grid=_changed(sweep.grid, calibration=mixes))

    def _absolute(self, entry: str) -> str:
        return entry if Path(entry).is_absolute() else str(absolute(entry, self._folder))


def _changed(section: SectionT, **values: object) -> SectionT:
    """Copy a part of a spec with new values. A key that was left out stays out, if unchanged."""
    return section.model_copy(
        update={key: value for key, value in values.items() if value != getattr(section, key)}
    )
