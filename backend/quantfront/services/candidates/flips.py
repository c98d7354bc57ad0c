"""Flips: the items on which a candidate's score differs from the baseline's, with both answers."""

from collections.abc import Iterator
from itertools import islice

from quantfront import schemas
from quantfront.core.evaluation.outcomes import Chunk
from quantfront.core.evaluation.serving import ScoredRound
from quantfront.services.candidates import assess
from quantfront.services.candidates.item_flips import ItemFlips
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.imports.reports import latest_reports
from quantfront.services.validation import printable
from quantfront.services.workspace import Workspace, find
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import CandidateRow, ReportRow, SearchRow

_CONTEXT_TOKENS = 16


def list_flips(
    workspace: Workspace, candidate_id: int, wanted: schemas.FlipFilter
) -> schemas.Page[schemas.Flip]:
    """Return a page of the items of one benchmark that a candidate and the baseline differ on."""
    artifacts, name = workspace.artifacts, wanted.benchmark.casefold()
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        benchmarks = find(session, SearchRow, candidate.search_id).target.all_benchmarks
        reports = latest_reports(session, candidate)
        rounds = assess.deciding_rounds(session, candidate)
    rounds = [each for each in rounds if each.benchmark.casefold() == name]
    benchmark = next((each for each in benchmarks if each.name.casefold() == name), None)
    try:
        if report := next((row for key, row in reports.items() if key.casefold() == name), None):
            return _imported(artifacts, report, wanted)
        if not benchmark:
            raise NotFound(
                f"The candidate's search has no benchmark {printable(wanted.benchmark)}."
            )
        if not benchmark.task:
            return _of_text(artifacts, rounds, wanted)
        # A round that was stopped early may have more of the baseline's chunks.
        pairs = [
            pair
            for each in rounds
            for pair in zip(each.baseline.chunks, each.candidate.chunks, strict=False)
        ]
        chunks = [before for before, _ in pairs], [after for _, after in pairs]
        return ItemFlips(artifacts, benchmark.metric, chunks, benchmark).page(wanted)
    except ArtifactError as error:
        raise Conflict(str(error)) from error


def _imported(
    artifacts: Artifacts, row: ReportRow, wanted: schemas.FlipFilter
) -> schemas.Page[schemas.Flip]:
    if not (row.baseline and row.match and any(r.lost is not None for r in row.match.results)):
        return schemas.Page(items=[], total=0)
    before, after = (
        side.chunks.get(side.readings[0].metric.label, ()) for side in (row.baseline, row.report)
    )
    return ItemFlips(artifacts, row.baseline.readings[0].metric, (before, after)).page(wanted)


def _of_text(
    artifacts: Artifacts, rounds: list[ScoredRound], wanted: schemas.FlipFilter
) -> schemas.Page[schemas.Flip]:
    found = _of_passages(artifacts, rounds)
    matching = (flip for flip in found if wanted.direction in (None, flip.direction))
    before = sum(1 for _ in islice(matching, wanted.offset))
    items = list(islice(matching, wanted.limit))
    return schemas.Page(items=items, total=before + len(items) + sum(1 for _ in matching))


def _of_passages(artifacts: Artifacts, rounds: list[ScoredRound]) -> Iterator[schemas.Flip]:
    passages = 0
    for each in rounds:
        for refs in zip(each.baseline.chunks, each.candidate.chunks, strict=False):
            before, after = map(artifacts.chunk, refs)
            yield from _of_tokens(before, after, passages)
            passages += len(before.passages)


def _of_tokens(before: Chunk, after: Chunk, passages_before: int) -> Iterator[schemas.Flip]:
    """Yield the tokens of a text benchmark that only one of the two models predicted."""
    for row, marks in enumerate(zip(before.passages, after.passages, strict=False)):
        tokens = before.tokens[row] if before.tokens else ()
        for at, (was, now) in enumerate(zip(*marks, strict=False)):
            if was != now:
                baseline, candidate = (
                    schemas.Answer(
                        value=int(mark),
                        scores=[int(mark)],
                        text=side.guesses[row][at] if side.guesses else None,
                    )
                    for mark, side in ((was, before), (now, after))
                )
                yield schemas.Flip(
                    item=f"passage {passages_before + row + 1}, token {at + 2}",
                    direction="lost" if was == "1" else "gained",
                    prompt="".join(tokens[max(at + 1 - _CONTEXT_TOKENS, 0) : at + 1]) or None,
                    expected=tokens[at + 1] if tokens else None,
                    baseline=baseline,
                    candidate=candidate,
                )
