"""Run every check on a checkpoint's files. The smoke test runs later, in the evaluate step."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from quantfront.core.base import Finding, errors_in
from quantfront.core.checkpoints.checks.against_recipe import (
    DRAFT_DROPPED,
    check_coverage,
    check_draft_tensors,
    check_kept,
    check_size,
    draft_dropped,
)
from quantfront.core.checkpoints.contents import Contents
from quantfront.core.checkpoints.inspection import (
    fatal_errors,
    group_tensors,
    inspect,
    storage_errors,
)
from quantfront.core.checkpoints.issues import IMPLICIT_FLOAT
from quantfront.core.deployment.cost import cost_of
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.formats import KvCache
from quantfront.core.structure import Structure
from quantfront.interop.checkpoints.draft_weights import Header, draft_tensors, main_shards, size_of
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront_worker.engine.checkpoint.module_map import StoredModules
from quantfront_worker.engine.export.against_source import SourceComparison, draft_schemes
from quantfront_worker.engine.export.settings_check import check_against_source
from quantfront_worker.engine.model.structure import read_structure


@dataclass(frozen=True)
class GateResult:
    """The findings about a checkpoint's files, and what was read from them on the way."""

    findings: tuple[Finding, ...]
    structure: Structure  # the source model's, with this checkpoint's size of draft (MTP) blocks
    stored: StoredModules | None  # None if the checkpoint's files are unreadable


def gate(
    folder: Path, source: Path, destination: Destination, recipe: ResolvedRecipe | None = None
) -> GateResult:
    """Check the checkpoint in `folder` against its source model and its target runtime.

    For our own exports, `recipe` is what was planned, and the files must match it.
    """
    contents = group_tensors(read_checkpoint(folder, every_scale=True))
    findings, structure = inspect(contents, destination).findings, read_structure(source)
    # A float layer that the config does not exclude is an error here, although `inspect` only
    # warns: a runtime would build that layer as a quantized one.
    findings = tuple(
        f.model_copy(update={"severity": "error"}) if f.code == IMPLICIT_FLOAT else f
        for f in findings
    )
    if errors_in(contents.files.findings):
        return GateResult(findings, structure, None)
    stored = StoredModules(folder, contents)
    source_drafts, drafts = draft_tensors(source), draft_tensors(folder)
    of_source = _model_bytes(source, main_shards(source), source_drafts)
    if recipe:
        findings += tuple(_check_weights(folder, stored, source, structure, recipe))
        size = _file_bytes(folder, contents.files.shards)
        predicted = cost_of(recipe, structure, Deployment()).checkpoint_bytes
        whole_source = of_source + size_of(source_drafts).tensor_bytes
        findings += tuple(check_size(size, whole_source, predicted))
    else:
        # Another tool may have quantized the draft blocks, so only their module names are compared.
        structure = structure.model_copy(update={"draft_size": size_of(drafts)})
        dropped = sorted(_modules(source_drafts) - _modules(drafts))
        if dropped and all(finding.code != DRAFT_DROPPED for finding in findings):
            findings += (draft_dropped(dropped),)
        if contents.quantized:
            own = _model_bytes(folder, contents.files.shards, drafts)
            findings += tuple(
                check_size(own - _duplicate_head_bytes(contents, structure, drafts), of_source)
            )
    return GateResult(findings + tuple(check_against_source(folder, source)), structure, stored)


def _check_weights(
    folder: Path, stored: StoredModules, source: Path, structure: Structure, recipe: ResolvedRecipe
) -> Iterator[Finding]:
    """Check that an export stores each module as planned, and keeps what it must of its source."""
    contents = stored.contents
    cache: KvCache = "fp8" if contents.cache_scales else "bf16"
    schemes = stored.schemes() | draft_schemes([m.name for m in structure.draft_modules], contents)
    yield from check_coverage(recipe, structure, schemes, cache)
    has_drafts = structure.draft_size and structure.draft_size.tensors
    # The values of a matrix that lacks a scale cannot be read, and `inspect` has refused it.
    if (recipe.kept or has_drafts) and not storage_errors(contents):
        comparison = SourceComparison(folder, stored, source)
        yield from check_draft_tensors(comparison.draft_faults(recipe))
        if not fatal_errors(contents):
            yield from check_kept(comparison.changed([n for n in recipe.kept if n in schemes]))


def _file_bytes(folder: Path, shards: Collection[str]) -> int:
    return sum((folder / shard).stat().st_size for shard in shards)


def _model_bytes(folder: Path, shards: Collection[str], drafts: Header) -> int:
    """Return the size of the shards in bytes, without the draft (MTP) tensors in them."""
    return _file_bytes(folder, shards) - sum(t.size for t in drafts.values() if t.file in shards)


def _modules(drafts: Header) -> set[str]:
    """Name the modules of the draft (MTP) tensors. A block's experts count as one, fused or not."""
    return {"".join(name.rpartition(".")[0].partition(".experts")[:2]) for name in drafts}


def _duplicate_head_bytes(contents: Contents, structure: Structure, drafts: Header) -> int:
    """Return the size of an output head that is stored although it is tied to the embeddings."""
    heads = [m for m in contents.matrices if m.family == "head" and m.name not in _modules(drafts)]
    return sum(head.size for head in heads) if structure.tied_head else 0
