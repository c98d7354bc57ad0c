"""The client's calls that start, follow and control searches."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import httpx2

from quantfront import schemas
from quantfront.client.connection import POLL_SECONDS, Connection, given
from quantfront.core.quantization.formats import FormatName
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.core.states import Mode, SearchState
from quantfront.interop.results.discovery import result_files


class SearchCalls(Connection):
    """Searches, with their tags, notes and reports."""

    def create_search(self, spec: Mapping[str, Any], *, key: str | None = None) -> schemas.Search:
        """Start a search. Repeating the same `key` and spec returns the same search."""
        return self._create(schemas.Search, "/searches", dict(spec), key)

    def search(self, search_id: int) -> schemas.Search:
        return self._call(schemas.Search, "GET", f"/searches/{search_id}")

    def poll(self, search_id: int, deadline: float = math.inf) -> schemas.Search:
        """Read a search, and keep trying for two minutes while its server is down.

        `deadline`, a time of `time.monotonic`, ends the attempts sooner.
        """
        return self._read_despite_restarts(schemas.Search, f"/searches/{search_id}", deadline)

    def wait(self, search_id: int, timeout: float | None = None) -> schemas.Search:
        """Return a search once it stops running, or raise TimeoutError after `timeout` seconds."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        search = self.search(search_id)
        while search.state == "running":
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Search {search_id} is still running after {timeout:g} s.")
            time.sleep(min(POLL_SECONDS, left))
            search = self.poll(search_id, deadline)
        return search

    def searches(
        self,
        *,
        state: SearchState | None = None,
        model: str | None = None,
        owner: str | None = None,
        tag: str | None = None,
        text: str | None = None,
        awaiting: bool = False,
        archived: bool = False,
    ) -> Iterator[schemas.SearchSummary]:
        filters = {"state": state, "model": model, "owner": owner, "tag": tag, "text": text}
        flags = {"awaiting": awaiting, "archived": archived}
        return self._pages(schemas.Page[schemas.SearchSummary], "/searches", filters | flags)

    def page_of_searches(self, wanted: schemas.SearchFilter) -> schemas.SearchPage:
        """Return one page of the list of searches, with how many match in all."""
        params = wanted.model_dump(exclude_defaults=True)
        return self._call(schemas.SearchPage, "GET", "/searches", params=params)

    def events(self, search_id: int, *, after: int = 0) -> Iterator[schemas.Event]:
        """Yield each event after the id `after` as it happens, until the search stops running."""
        running = True
        while running:
            running = self.search(search_id).state == "running"
            headers = {"Last-Event-ID": str(after)}
            response = self._send(
                "GET", f"/searches/{search_id}/events", stream=True, headers=headers
            )
            try:
                for line in response.iter_lines():
                    if line.startswith("data: "):
                        event = self._parse(schemas.Event, line.removeprefix("data: "))
                        yield event
                        after = event.id
            except httpx2.TransportError:
                running = True  # reconnect, and continue after the last event
            finally:
                response.close()

    def add_candidate(
        self, search_id: int, recipe: Mapping[str, Any] | str, reason: str = ""
    ) -> schemas.Admission:
        """Build and score a recipe in a search."""
        body = {"recipe": recipe, "reason": reason}
        return self._call(schemas.Admission, "POST", f"/searches/{search_id}/candidates", json=body)

    def add_checkpoint(
        self, search_id: int, path: str, *, name: str | None = None, reason: str = ""
    ) -> schemas.Admission:
        """Score a checkpoint that was quantized elsewhere. `path` is a folder on the server."""
        body = {"path": path, "name": name, "reason": reason}
        return self._call(
            schemas.Admission, "POST", f"/searches/{search_id}/checkpoints", json=body
        )

    def sweep(self, search_id: int, sweep: Mapping[str, Any]) -> list[schemas.Admission]:
        """Add a candidate for each combination of settings in a grid."""
        path = f"/searches/{search_id}/sweeps"
        return self._call(schemas.Page[schemas.Admission], "POST", path, json=dict(sweep)).items

    def sensitivity(self, search_id: int) -> dict[str, dict[FormatName, float]]:
        """Return the estimated loss from storing each fused group in each format."""
        return self._call(Sensitivity, "GET", f"/searches/{search_id}/sensitivity").scores

    def set_mode(self, search_id: int, mode: Mode) -> schemas.Search:
        return self._call(schemas.Search, "PUT", f"/searches/{search_id}/mode", json={"mode": mode})

    def pause(self, search_id: int) -> schemas.Search:
        return self._call(schemas.Search, "POST", f"/searches/{search_id}/pause")

    def cancel(self, search_id: int) -> schemas.Search:
        return self._call(schemas.Search, "POST", f"/searches/{search_id}/cancel")

    def resume(self, search_id: int) -> schemas.Search:
        return self._call(schemas.Search, "POST", f"/searches/{search_id}/resume")

    def preview_pruning(self, search_id: int) -> schemas.Pruning:
        """List the weights that `prune` would delete, without deleting any."""
        return self._call(schemas.Pruning, "GET", f"/searches/{search_id}/prune")

    def prune(self, search_id: int, candidates: list[int] | None = None) -> schemas.Pruning:
        """Delete weights that are no longer needed, or only those of the given `candidates`."""
        path = f"/searches/{search_id}/prune"
        return self._call(schemas.Pruning, "POST", path, json={"candidates": candidates})

    def rename(self, search_id: int, name: str | None) -> str | None:
        """Give a search a name, or remove it. Returns the name as it is stored."""
        path = f"/searches/{search_id}/name"
        return self._call(schemas.SearchName, "PUT", path, json={"name": name}).name

    def amend(
        self, search_id: int, changes: Mapping[str, Any], *, key: str | None = None
    ) -> schemas.Amendment:
        """Change a search's limits, benchmarks or budget, as in `{"limit": 2, "reason": "..."}`."""
        path = f"/searches/{search_id}/amendments"
        return self._create(schemas.Amendment, path, dict(changes), key)

    def preview_amendment(self, search_id: int, changes: Mapping[str, Any]) -> schemas.Amendment:
        """Say what `amend` would change, and which verdicts, without changing anything."""
        path = f"/searches/{search_id}/amendments/preview"
        return self._call(schemas.Amendment, "POST", path, json=dict(changes))

    def amendments(self, search_id: int) -> Iterator[schemas.Amendment]:
        """List a search's amendments, newest first."""
        return self._pages(schemas.Page[schemas.Amendment], f"/searches/{search_id}/amendments", {})

    def clone(
        self,
        search_id: int,
        changes: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        mode: Mode | None = None,
        recipes: bool = True,
        key: str | None = None,
    ) -> schemas.Search:
        """Start a search like another. `changes` holds keys of a spec, such as `gpu`."""
        body = given(changes=dict(changes or {}), name=name, mode=mode, recipes=recipes)
        return self._create(schemas.Search, f"/searches/{search_id}/clones", body, key)

    def preview_deletion(self, search_id: int) -> schemas.Deletion:
        """Say what `delete` would remove, and why it would be refused."""
        return self._call(schemas.Deletion, "GET", f"/searches/{search_id}/deletion")

    def delete(self, search_id: int, version: str | None = None) -> schemas.Deletion:
        """Delete a search. With the preview's `version`, only if it has not changed since."""
        path = f"/searches/{search_id}"
        return self._call(schemas.Deletion, "DELETE", path, params=given(version=version))

    def set_tags(self, search_id: int, tags: list[str]) -> list[str]:
        return self._call(
            schemas.Tags, "PUT", f"/searches/{search_id}/tags", json={"tags": tags}
        ).tags

    def set_archived(self, search_id: int, archived: bool = True) -> None:
        self._send("PUT", f"/searches/{search_id}/archived", json={"archived": archived})

    def export(
        self, search_id: int, name: Literal["portfolio.csv", "report.md", "report.html"]
    ) -> str:
        """Return a search as a CSV table of candidates, or as a report."""
        return self._send("GET", f"/searches/{search_id}/{name}").text

    def add_note(
        self, search_id: int, text: str, *, candidate_id: int | None = None, key: str | None = None
    ) -> schemas.Note:
        note = {"text": text, "candidate_id": candidate_id}
        return self._create(schemas.Note, f"/searches/{search_id}/notes", note, key)

    def notes(self, search_id: int) -> Iterator[schemas.Note]:
        return self._pages(schemas.Page[schemas.Note], f"/searches/{search_id}/notes", {})

    def import_results(
        self,
        search_id: int,
        candidate: Path | str | None = None,
        *,
        baseline: Path | str | None = None,
        tokenizer: Path | str | None = None,
        candidate_id: int | None = None,
        name: str | None = None,
        baseline_name: str | None = None,
        scale: Literal["fraction", "percent"] | None = None,
        allow: Sequence[str] = (),
        checkpoint: str | None = None,
        figures: Mapping[str, float] | None = None,
        preview: bool = False,
    ) -> schemas.Import:
        """Import evaluation results into a search.

        `candidate` and `baseline` each name a results file, or a folder of them. With
        `candidate_id`, the results join the verdict of that candidate of the search.
        """
        options = {
            "candidate_id": candidate_id,
            "name": name,
            "baseline_name": baseline_name,
            "scale": scale,
            "allow": list(allow),
            "checkpoint": checkpoint,
            "preview": preview,
            "figures": [f"{key}={value}" for key, value in (figures or {}).items()],
        }
        sides = {"baseline": baseline, "candidate": candidate}
        paths = [
            (key, p)
            for key, each in sides.items()
            if each
            for p in result_files(Path(each), look_around=True)
        ]
        if tokenizer:
            paths.append(("tokenizer", Path(tokenizer)))
        data = {key: value for key, value in options.items() if value}
        return self._upload(schemas.Import, f"/searches/{search_id}/imports", paths, data)
