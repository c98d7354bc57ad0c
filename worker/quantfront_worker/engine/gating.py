"""Every check on a checkpoint's files. The one on what it says comes once it is loaded."""

from dataclasses import dataclass
from pathlib import Path

from quantfront.core.base import Finding, errors_in
from quantfront.core.checkpoints.contents import Contents
from quantfront.core.checkpoints.destination import Destination
from quantfront.core.checkpoints.inspection import inspect, sort_tensors
from quantfront.core.checkpoints.issues import IMPLICIT_FLOAT
from quantfront.core.cost import cost_of
from quantfront.core.deployment import Deployment
from quantfront.core.gates import check_coverage, check_size
from quantfront.core.layout import Layout
from quantfront.core.number_formats import FLOAT_BYTES
from quantfront.core.structure import Structure
from quantfront.formats.artifact import read_artifact
from quantfront_worker.engine.companions import check_companions
from quantfront_worker.engine.stored import Stored
from quantfront_worker.engine.structure import read_structure


@dataclass(frozen=True)
class Gated:
    findings: tuple[Finding, ...]
    structure: Structure
    stored: Stored | None  # None if its files cannot be read that far


def gate(
    folder: Path, source: Path, destination: Destination, layout: Layout | None = None
) -> Gated:
    """`layout` is the plan of an export of ours."""
    contents = sort_tensors(read_artifact(folder, every_scale=True))
    findings, structure = inspect(contents, destination).findings, read_structure(source)
    # Nobody has consented to that fallback here, and a runtime would build those layers quantized.
    findings = tuple(
        f.model_copy(update={"severity": "error"}) if f.code == IMPLICIT_FLOAT else f
        for f in findings
    )
    if errors_in(contents.artifact.findings):
        return Gated(findings, structure, None)
    stored = Stored(folder, contents)
    size = sum((folder / shard).stat().st_size for shard in contents.artifact.shards)
    if layout:
        findings += tuple(
            check_coverage(
                layout, structure, stored.schemes(), "fp8" if contents.cache_scales else "bf16"
            )
        )
        predicted = cost_of(layout, structure, Deployment()).checkpoint_bytes
        findings += tuple(check_size(size, structure.parameters * FLOAT_BYTES, predicted))
    elif contents.quantized:
        of_source = sum(path.stat().st_size for path in source.glob("model*.safetensors"))
        findings += tuple(check_size(size - _spare_head(contents, structure), of_source))
    return Gated(findings + tuple(check_companions(folder, source)), structure, stored)


def _spare_head(contents: Contents, structure: Structure) -> int:
    """Some tools write a tied head out."""
    heads = (matrix.size for matrix in contents.matrices if matrix.family == "head")
    return sum(heads) if structure.tied_head else 0
