"""Find the result files in a folder, by the names that evaluation tools give them."""

import re
from itertools import islice
from pathlib import Path

from quantfront.interop.data import tables
from quantfront.interop.errors import FormatError

MAX_FILES = 1000
YAML = (".yml", ".yaml")
KINDS = (
    "lm-eval's results .json or samples .jsonl, lighteval's results .json, an Inspect log, NeMo "
    "Evaluator's eval-*.json, results.jsonl or results.yml, or a table in .csv or .xlsx"
)

_MOST_ENTRIES = 20_000
_TIMESTAMP = re.compile(r"_?(\d{4}-\d\d-\d\dT[\d.-]+)$")
_INSPECT_LOG = re.compile(r".*\.eval|\d{4}-\d\d-\d\dT[^_]+_.+\.json", re.IGNORECASE)
_NEMO_BUNDLE = re.compile(r"eval-\d{8}T\d{6}Z-.*\.json")
_NEMO_ANSWERS = ("results.jsonl", "trajectories.jsonl")
# lm-eval writes ./model as .__model, and Excel keeps ~$NAME beside an open workbook.
_HIDDEN = re.compile(r"\.(?!\.?__)|~\$")


def result_files(path: Path, look_around: bool = False) -> list[Path]:
    """List the result files at `path`: those in a folder, or one file with its samples.

    lighteval keeps details/MODEL apart from results/MODEL. `look_around` adds those details, so set
    it only for a caller who may read outside `path`.
    """
    if path.is_file():
        found = _with_samples(path)
    elif path.is_dir():
        found = _in_folder(path)
    else:
        raise FormatError(f"There is no file or folder {path}.")
    if look_around and not any(suffix_of(each) == ".parquet" for each in found):
        found += [details for each in found for details in _details_around(each)]
    if len(found) > MAX_FILES:
        raise FormatError(f"{path} holds over {MAX_FILES:,} result files. Name one run's folder.")
    return found


def _files_in(folder: Path) -> list[Path]:
    return sorted(each for each in folder.glob("*") if each.is_file() and not each.is_symlink())


def _with_samples(path: Path) -> list[Path]:
    if _NEMO_BUNDLE.fullmatch(path.name):
        return [path, *(p for p in _files_in(path.parent) if p.name in _NEMO_ANSWERS)]
    if path.name in _NEMO_ANSWERS:
        return _nemo_files(_files_in(path.parent)) or [path]
    if suffix_of(path) != ".json":
        return [path]
    return [path, *(each for each in _files_in(path.parent) if _belongs(each, path))]


def _in_folder(path: Path) -> list[Path]:
    entries = list(islice(path.rglob("*"), _MOST_ENTRIES + 1))
    if len(entries) > _MOST_ENTRIES:
        raise FormatError(f"{path} holds over {_MOST_ENTRIES:,} files. Name one run's folder.")
    visible = (p for p in entries if not any(map(_HIDDEN.match, p.relative_to(path).parts)))
    files = sorted(each for each in visible if each.is_file() and not each.is_symlink())

    def named(word: str, *suffixes: str) -> list[Path]:
        return [p for p in files if word in p.name.lower() and suffix_of(p) in suffixes]

    results = [p for p in named("", ".json") if "result" in p.name.lower() or timestamp_of(p)]
    logs = [p for p in files if _INSPECT_LOG.fullmatch(p.name)]
    details = named("details", ".parquet") if results else []
    # NeMo's files are preferred, since its folder also holds those of the harness that it ran.
    found = (
        named("results", *YAML)
        or _nemo_files(files)
        or list(dict.fromkeys(results + logs + named("samples", ".jsonl") + details))
        or named("", *tables.SUFFIXES)
        or named("", ".json", ".jsonl")
    )
    if not found:
        raise FormatError(f"{path} holds no results: {KINDS}.")
    return found


def _nemo_files(files: list[Path]) -> list[Path]:
    """Each benchmark's summary, followed by its answers. `files` is sorted.

    A resumed run adds a summary and rewrites the answers, so only a folder's latest is of those.
    """
    latest = {path.parent: path for path in files if _NEMO_BUNDLE.fullmatch(path.name)}
    return [
        path
        for path in files
        if path.parent in latest and (path == latest[path.parent] or path.name in _NEMO_ANSWERS)
    ]


def _details_around(results: Path) -> list[Path]:
    """The files in OUT/details/MODEL/TIME, for lighteval's OUT/results/MODEL/results_TIME.json."""
    results, stamp = results.absolute(), timestamp_of(results)
    for top in results.parents if stamp and suffix_of(results) == ".json" else ():
        if top.name == "results":
            folder = top.with_name("details") / results.parent.relative_to(top) / stamp
            if found := [each for each in _files_in(folder) if suffix_of(each) == ".parquet"]:
                return found
    return []


def _belongs(samples: Path, results: Path) -> bool:
    """Whether the files' names show that one run wrote both."""
    word = {".jsonl": "samples", ".parquet": "details"}.get(suffix_of(samples))
    if not word:
        return False
    if stamp := timestamp_of(results):
        return timestamp_of(samples) == stamp
    if results.stem.lower() == "results":
        return samples.stem.lower().startswith(word)
    return samples.stem == results.stem.replace("results", word)


def timestamp_of(path: Path) -> str:
    """The time at the end of a file's name, or "" if it has none."""
    return found[1] if (found := _TIMESTAMP.search(path.stem)) else ""


def stem_without_time(path: Path) -> str:
    return _TIMESTAMP.sub("", path.stem)


def suffix_of(path: Path) -> str:
    return path.suffix.lower()
