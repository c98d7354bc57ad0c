"""Searches, with their names, notes, tags, pruning and deletion."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints

from quantfront.core.base import Finding, Frozen
from quantfront.core.evaluation.speed_ranking import Ranking
from quantfront.core.quantization.releases import BaselineFormat
from quantfront.core.search.overview import Overview
from quantfront.core.search.spec import Target
from quantfront.core.states import Mode, SearchMode, SearchState
from quantfront.schemas.amendments import Amendment
from quantfront.schemas.candidates import Candidate, EvidenceKind
from quantfront.schemas.common import Text, View
from quantfront.schemas.jobs import Job
from quantfront.schemas.paging import Page


class SearchSummary(View):
    """A search as it is listed, without its candidates and jobs."""

    id: int = Field(description="The search's id.")
    name: str | None = Field(default=None, description="What people call the search.")
    model: str = Field(description="The model's hub id or folder.")
    revision: str = Field(
        description="The model's revision, which was pinned when the search began."
    )
    owner: str = Field(description="The user who started the search.")
    tags: list[str] = Field(description="The search's tags.")
    target: Target = Field(
        description="The objective, formats, benchmarks, limits and deployment that the spec "
        "asked for."
    )
    mode: SearchMode = Field(
        description="`auto` builds each recipe that the search proposes, `review` waits for "
        "approval of each, and `track` only holds imported results."
    )
    state: SearchState = Field(description="The search's state.")
    stop_reason: str | None = Field(description="Why the search stopped, if it has.")
    headline: str = Field(description="The result so far, in a sentence or two.")
    recommended: int | None = Field(
        description="The id of the recommended candidate, if there is one."
    )
    overview: Overview = Field(description="Counts and figures for the list of searches.")
    awaits: str | None = Field(description="What a person should decide now, if anything.")
    archived: bool = Field(description="True if the search is hidden from the default list.")
    amendments: int = Field(default=0, description="How many amendments have been applied.")
    cloned_from: int | None = Field(
        default=None, description="The id of the search that this one is a clone of, if any."
    )
    created_at: datetime = Field(description="When the search was started.")


class SearchPage(Page[SearchSummary]):
    """One page of a list of searches."""

    archived_matches: int = Field(
        default=0, description="How many archived searches match too, and are left out."
    )


class TimeLeft(View):
    """An estimate of the time that a search's known jobs will take, from its measured rates."""

    seconds: float = Field(description="The time left, in seconds.")
    covers: str = Field(description="What the figure covers and leaves out, in words.")


class Search(SearchSummary):
    """A search, with all of its candidates and jobs."""

    promoted: int | None = Field(
        description="The id of the search's promoted candidate, if there is one."
    )
    best_so_far: int | None = Field(
        default=None,
        description="The id of the best pass that needs no more confirming, which can be promoted "
        "while the search goes on. Once there is a recommendation, it is that candidate.",
    )
    evidence_kind: EvidenceKind = Field(
        description="Where the scores come from: Quantfront's own PyTorch loader (`simulated`), "
        "an inference server (`served`) or files of results (`imported`)."
    )
    baseline_format: BaselineFormat | None = Field(
        default=None,
        description="The format in which the model was released. Null until it is profiled, and "
        "in a search that only tracks.",
    )
    ranking: Ranking | None = Field(
        default=None,
        description="Whether measured speed or the estimate ranks the passing candidates. Null "
        "unless the objective is throughput, and in a search that only tracks.",
    )
    findings: list[Finding] = Field(description="Errors and warnings about the search as a whole.")
    candidates: list[Candidate] = Field(description="Every candidate, oldest first.")
    jobs: list[Job] = Field(description="Every job of the search.")
    resumable: bool = Field(
        description="True if the search is paused, or has failed or cancelled jobs to queue again."
    )
    resume_obstacle: str | None = Field(
        default=None,
        description="Why a request to resume the search would be refused. Null if it would be "
        "accepted.",
    )
    worker_seconds: float = Field(
        description="The time that workers have spent on the search, in seconds."
    )
    time_left: TimeLeft | None = Field(
        default=None,
        description="The time left. Null unless the search is running and has measured a rate.",
    )
    history: list[Amendment] = Field(
        default=[], description="Every amendment of the search, oldest first."
    )


class StoredWeights(View):
    """A candidate's checkpoint on disk, and why it is deleted to free space, or kept."""

    candidate_id: int = Field(description="The candidate's id.")
    name: str = Field(description="The candidate's name.")
    reason: str = Field(description="Why pruning deletes the weights, or why it keeps them.")
    checkpoint_path: str = Field(description="The checkpoint's folder.")
    checkpoint_bytes: int = Field(description="The checkpoint's size in bytes.")


class Pruning(View):
    """The checkpoints that pruning would delete (GET), or has deleted (POST)."""

    candidates: list[int] = Field(description="The ids of the candidates in `removed`.")
    checkpoint_bytes: int = Field(description="The total size of the checkpoints in `removed`.")
    cache_bytes: int = Field(
        default=0,
        description="The size of the model's cached blocks, which are deleted too. It is 0 while "
        "any search of the model has a job queued or running.",
    )
    removed: list[StoredWeights] = Field(
        default=[], description="The checkpoints that are deleted."
    )
    kept: list[StoredWeights] = Field(
        default=[],
        description="Checkpoints that are kept only because they are in use. Their candidates "
        "are rejected, fail, or are beaten by another candidate.",
    )


class Deletion(View):
    """What deleting a search would remove (GET), or has removed (DELETE)."""

    search_id: int = Field(description="The search's id.")
    candidates: int = Field(description="How many candidates go, with their scores.")
    jobs: int = Field(description="How many jobs go, with their logs.")
    decisions: int = Field(description="How many decisions go.")
    notes: int = Field(description="How many notes go.")
    checkpoint_bytes: int = Field(description="The total size of the checkpoints in `removed`.")
    removed: list[StoredWeights] = Field(description="The checkpoints that go.")
    obstacles: list[str] = Field(
        description="The reasons why deleting the search would be refused. Empty if it is allowed."
    )
    version: str = Field(
        description="A version tag of what this lists. Send it back with the deletion, which is "
        "refused if the search has changed."
    )


class Note(View):
    """A user's note on a search or on one of its candidates."""

    id: int = Field(description="The note's id.")
    candidate_id: int | None = Field(
        description="The id of the candidate that the note is about, if any."
    )
    author: str = Field(description="The user who wrote the note.")
    text: str = Field(description="The note's text.")
    created_at: datetime = Field(description="When the note was written.")


_NO_CONTROLS = r"^[^\x00-\x1f]*$"
Tag = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, to_lower=True, min_length=1, max_length=50, pattern=_NO_CONTROLS
    ),
]
MAX_TAGS = 20


class SearchName(Frozen):
    """A search's name."""

    name: (
        Annotated[
            str, StringConstraints(strip_whitespace=True, max_length=1000, pattern=_NO_CONTROLS)
        ]
        | None
    ) = Field(description="What people call the search. Null or blank removes the name.")


class NewMode(Frozen):
    """A request to change a search's mode."""

    mode: Mode = Field(
        description="`auto` builds each recipe that the search proposes, and `review` waits for "
        "approval of each."
    )


class NewNote(Frozen):
    """A request to add a note to a search."""

    text: Annotated[Text, Field(min_length=1)] = Field(description="The note's text.")
    candidate_id: int | None = Field(
        default=None, description="The id of the candidate that the note is about, if any."
    )


class Tags(Frozen):
    """All of a search's tags."""

    tags: list[Tag] = Field(
        max_length=MAX_TAGS, description="The tags. They are stored in lower case."
    )


class TagChanges(Frozen):
    """Changes to a search's tags. Tags that are not named stay."""

    add: list[Tag] = Field(default=[], max_length=MAX_TAGS, description="The tags to add.")
    remove: list[Tag] = Field(default=[], max_length=MAX_TAGS, description="The tags to remove.")


class PruningChoice(Frozen):
    """A limit on which checkpoints pruning may delete."""

    candidates: list[int] | None = Field(
        default=None,
        max_length=10_000,
        description="Delete only these candidates' checkpoints, as the preview listed them. Null "
        "deletes all that can be pruned.",
    )


class Archiving(Frozen):
    """Whether a search is archived."""

    archived: bool = Field(
        description="True hides the search from the default list, and false brings it back."
    )
