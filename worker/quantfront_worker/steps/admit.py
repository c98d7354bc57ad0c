"""The admit step: copy a checkpoint that was quantized elsewhere, check it, estimate its cost."""

import shutil
import uuid
from collections import Counter
from pathlib import Path

from quantfront.core.base import errors_in
from quantfront.core.checkpoints.contents import DEPLOY_DOCUMENT
from quantfront.core.checkpoints.quant_config import NATIVE_SIDECARS
from quantfront.core.deployment.cost import cost_of, pricing_format
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.preflight_runtime import check_memory
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.jobs.messages import AdmitRequest, AdmitResult, Admitted, Checkpoint
from quantfront.core.quantization.naming import shares_of_labels
from quantfront.interop.checkpoints.carried_files import carried_files
from quantfront.interop.checkpoints.draft_weights import draft_tensors
from quantfront.interop.checkpoints.quant_config import SIDECAR
from quantfront.interop.checkpoints.reader import fingerprint, read_checkpoint
from quantfront.interop.errors import FormatError
from quantfront.interop.links import check_links, may_follow
from quantfront.interop.model_source import INDEX, check_folder_links, fetch
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.artifacts.workdir import check_space
from quantfront.store.checkpoint_files import describe_files
from quantfront_worker.context import Context
from quantfront_worker.engine.export.validate import GateResult, gate

_METADATA_FILES = ("config.json", SIDECAR, *NATIVE_SIDECARS, INDEX, DEPLOY_DOCUMENT, "recipe.yaml")


def run(request: AdmitRequest, context: Context) -> AdmitResult:
    """Store a copy of an external checkpoint, with its findings and, if it passes, its cost."""
    origin = request.origin
    original, copy = Path(origin.folder), context.scratch / "checkpoint"
    context.report(0, "Copying the checkpoint")
    _copy(original, copy, origin.within, context.artifacts)
    if fingerprint(original) != origin.fingerprint:
        raise FormatError(f"{original} has changed since it was added. Add it again.")
    context.report(0.6, "Checking the checkpoint")
    gated = gate(copy, fetch(request.source), Destination.of(request.deployment))
    findings = gated.findings
    admitted = None
    if not errors_in(findings):
        admitted = _describe(gated, request)
        findings += tuple(check_memory(admitted.cost, request.deployment))
    checkpoint = Checkpoint(
        folder=f"external-{uuid.uuid4().hex[:16]}",
        files=describe_files(copy),
        findings=findings,
        calibration_tokens=None,
    )
    context.artifacts.keep_checkpoint(copy, checkpoint)
    return AdmitResult(checkpoint=checkpoint, admitted=admitted)


def _copy(original: Path, copy: Path, within: tuple[str, ...] | None, artifacts: Artifacts) -> None:
    """Copy a checkpoint's files, so that its scores stay valid if the original changes."""
    check_folder_links(original, within)
    checkpoint_files = read_checkpoint(
        original, may_read=lambda target: may_follow(original, target, within)
    )
    # A file of draft (MTP) tensors may not be in the index.
    drafts = {tensor.file for tensor in draft_tensors(original).values()}
    names = sorted({*checkpoint_files.shards, *drafts, *carried_files(original), *_METADATA_FILES})
    check_links(original, names, within)
    files = {name: original / name for name in names if (original / name).is_file()}
    size = sum(path.stat().st_size for path in files.values())
    artifacts.evict_for(size)
    check_space(copy.parent, size)
    for name, path in files.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy / name)


def _describe(gated: GateResult, request: AdmitRequest) -> Admitted:
    """Return a valid checkpoint's cost, and the share of its weights that each format holds."""
    stored, structure = gated.stored, gated.structure
    assert stored
    quant_config = stored.contents.files.quant_config
    assert quant_config
    schemes = stored.schemes()
    resolved = ResolvedRecipe(
        # `sizes` gives the real bytes, so these formats only set the estimated matmul speed.
        formats={name: pricing_format(each) for name, each in schemes.items()},
        kv_cache="fp8" if quant_config.kv_cache else "bf16",
        dialect="modelopt" if quant_config.dialect == "modelopt" else "compressed-tensors",
    )
    sizes = {
        name: sum(
            t.size for m in stored.matrices[name] for part, t in m.parts.items() if part != "bias"
        )
        for name in schemes
    }
    weights: Counter[str] = Counter()
    for module in structure.decoder:
        scheme = schemes.get(module.name)
        weights[scheme.short_label if scheme else structure.float_label] += module.parameters
    return Admitted(
        cost=cost_of(resolved, structure, request.deployment, sizes),
        coverage={label: count / weights.total() for label, count in weights.items()},
        families=shares_of_labels(
            {name: each.short_label for name, each in schemes.items()}, structure
        ),
    )
