"""Read the files and models that a request names, and collect every problem with them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from quantfront.core.base import digest
from quantfront.core.checkpoints.contents import Contents
from quantfront.core.draft_blocks import DraftSize
from quantfront.core.evaluation.passages import Document, to_passages
from quantfront.core.jobs.messages import ExternalSource
from quantfront.core.search.recipe_spec import DataSpec
from quantfront.core.search.spec import ModelSource
from quantfront.interop import model_source
from quantfront.interop.checkpoints.draft_weights import hub_draft_size, known_draft_size
from quantfront.interop.checkpoints.releases import check_baseline
from quantfront.interop.data.documents import HUB_PREFIX, read_hub_data, read_jsonl
from quantfront.interop.data.text import BUILT_IN, built_in_passages, read_text, refuse_workbook
from quantfront.interop.errors import FormatError
from quantfront.interop.links import check_links
from quantfront.schemas import Problem
from quantfront.services.caller import Caller, LocalCaller, permitted_path
from quantfront.services.errors import InvalidInput
from quantfront.services.validation import suggestion
from quantfront.services.workspace import Workspace
from quantfront.store.artifacts.blobs import ArtifactError


class Inputs:
    """Reads one request's inputs, from the paths that its caller is allowed to name.

    Problems are collected, so that `finish` can report all of them at once.
    """

    def __init__(self, workspace: Workspace, caller: Caller) -> None:
        self._workspace = workspace
        self.caller, self.settings = caller, workspace.settings
        self._kept: dict[str, list[Any]] = {}
        self.problems: list[Problem] = []

    @contextmanager
    def checking(self, field: str) -> Iterator[None]:
        """Catch an input error in the block, and record it as a problem with a request field."""
        try:
            yield
        except (FormatError, ArtifactError) as error:
            self.problems.append(Problem(field=field, message=str(error)))
        except OSError as error:
            self.problems.append(Problem(field=field, message=f"{error.strerror}."))
        except InvalidInput as error:
            self.problems += [
                Problem(
                    field=f"{field}.{each.field}" if each.field else field, message=each.message
                )
                for each in error.problems
            ]

    def keep(self, documents: list[Any]) -> str:
        """Remember text to store once the whole request is valid, and return its storage key."""
        key = digest(documents)
        self._kept[key] = documents
        return key

    def finish(self, what: str) -> None:
        """Raise `InvalidInput` with all recorded problems or, if none, store the input text."""
        if self.problems:
            raise InvalidInput(f"The {what} is not valid.", self.problems)
        for documents in self._kept.values():
            self._workspace.artifacts.save_text(documents)

    def text(self, entry: str, others: str = "") -> tuple[str, list[str]]:
        """Return the name and passages of a built-in text or a .txt file.

        If the name is unknown, the error lists the valid choices, with `others` appended to that
        list.
        """
        if (name := entry.lower().replace("_", "-")) in BUILT_IN:
            return name, built_in_passages(name)
        refuse_workbook(entry)
        if not entry.lower().endswith(".txt"):
            raise FormatError(
                f"'{entry}' is unknown. Use {', '.join(BUILT_IN)}{others} or a .txt file."
                + suggestion(entry, BUILT_IN)
            )
        return Path(entry).name, to_passages(read_text(self.path(entry)))

    def documents(
        self, data: DataSpec, held_out: Mapping[str, list[Document]]
    ) -> tuple[str, list[Document]]:
        """Return the name and documents of one source of calibration data."""
        if (name := data.name + data.part) in held_out:
            return name, held_out[name]
        if data.name.lower().startswith(HUB_PREFIX):
            return name, read_hub_data(data)
        if data.name.lower().endswith(".jsonl"):
            return Path(data.name).name + data.part, read_jsonl(self.path(data.name), data.column)
        name, passages = self.text(data.name, ", hub:OWNER/NAME, a .jsonl file")
        return name, list(passages)

    def model(self, entry: str, revision: str | None) -> ModelSource:
        """Resolve a model's folder or Hugging Face id to one exact version of its files.

        Raises `FormatError` if the model is quantized in a way that a baseline cannot be.
        """
        if folder := self._local_model(entry, revision):
            source, config = model_source.pin_folder(folder, self.within), folder / "config.json"
        else:
            source = model_source.pin_hub_model(entry, revision)
            config = model_source.hub_config(entry, source.revision)
        check_baseline(model_source.read_config_file(config, source.name), source.name)
        return source

    def config(self, entry: str, revision: str | None) -> tuple[dict[str, Any], DraftSize | None]:
        """Return a model's config, and the size of its draft (MTP) blocks if that can be read."""
        if not (path := self._local_model(entry, revision)):
            path = model_source.hub_config(entry, revision)
            config = model_source.read_config_file(path, entry)
            return config, hub_draft_size(entry, path.parent.name)
        path = path / "config.json" if path.is_dir() else path
        if path.name == "config.json":
            model_source.check_folder_links(path.parent, self.within)
        else:
            check_links(path.parent, ["hf_quant_config.json"], self.within)
        return model_source.read_config_file(path, entry), known_draft_size(path)

    def path(self, entry: str) -> Path:
        """Resolve a path that the request names, or raise if the caller may not read it."""
        refuse_a_bucket(entry)
        if not (path := permitted_path(self.caller, entry, self._workspace.readable_folders)):
            raise FormatError(
                f"'{entry}' is not an absolute path inside a folder that this server may read. "
                "The server's operator lists those in QUANTFRONT_ALLOWED_PATHS."
            )
        self._workspace.artifacts.use_upload(path)
        return path

    @property
    def within(self) -> tuple[str, ...] | None:
        """The folders that symbolic links may lead into. None allows any."""
        if isinstance(self.caller, LocalCaller):
            return None
        return tuple(map(str, self._workspace.readable_folders))

    def may_read(self, target: Path) -> bool:
        allowed = self._workspace.readable_folders
        return isinstance(self.caller, LocalCaller) or any(map(target.is_relative_to, allowed))

    def origin_of(self, path: Path, contents: Contents) -> ExternalSource:
        """Describe an external checkpoint, so that a worker can find it and notice changes."""
        quant_config = contents.files.quant_config
        cache = quant_config and quant_config.kv_cache
        return ExternalSource(
            folder=str(path if path.is_dir() else path.parent),
            fingerprint=contents.files.fingerprint,
            within=self.within,
            fp8_cache=bool(cache and cache.element == "FP8"),
        )

    def task_file(self, entry: str) -> Path:
        """Resolve the path of an lm-eval task file, or raise if the caller may not run it.

        Such a file can run code, so a remote caller may name only those in QUANTFRONT_TASK_FOLDERS.
        """
        if not (path := permitted_path(self.caller, entry, self.settings.task_folders)):
            raise FormatError(
                f"'{entry}' is not an absolute path inside a folder of tasks that this server "
                "may run. The server's operator lists those in QUANTFRONT_TASK_FOLDERS."
            )
        if not path.is_file():
            raise FormatError(f"There is no file {path}.")
        return path

    def _local_model(self, entry: str, revision: str | None) -> Path | None:
        """Return the path that `entry` names, or None if it is a hub id."""
        refuse_a_bucket(entry)
        is_path = entry.startswith(("/", ".", "~")) or entry.lower().endswith(".json")
        if not is_path and isinstance(self.caller, LocalCaller):
            is_path = (self.caller.working_directory / entry).exists()
        if not is_path:
            return None
        if revision:
            raise FormatError("A folder has no revisions. Remove 'revision'.")
        return self.path(entry)


def refuse_a_bucket(entry: str) -> None:
    if entry.startswith("s3://"):
        raise FormatError(
            f"{entry} is in a bucket. Copy it to a folder with `quantfront pull ID FOLDER`, and "
            "name that."
        )
