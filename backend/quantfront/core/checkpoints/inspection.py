"""Run all checks of a checkpoint for one runtime, and build the report."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from quantfront.core.base import Finding, errors_in
from quantfront.core.checkpoints import load_steps, model_summary, report
from quantfront.core.checkpoints.checks import kv_cache, storage
from quantfront.core.checkpoints.checks.architecture import is_tied
from quantfront.core.checkpoints.checks.fused_groups import check_agreement
from quantfront.core.checkpoints.checks.missing_weights import check_architecture
from quantfront.core.checkpoints.checks.model_class import check_model
from quantfront.core.checkpoints.checks.operators import check_ascend_fusion, operators
from quantfront.core.checkpoints.checks.runtime import check_methods, check_other_method
from quantfront.core.checkpoints.contents import DEPLOY_DOCUMENT, CheckpointFiles, Contents, Matrix
from quantfront.core.checkpoints.deploy_doc import DeployDocument
from quantfront.core.checkpoints.issues import EVERYTHING, Fault, Issues
from quantfront.core.checkpoints.patterns import PatternError, summarize
from quantfront.core.checkpoints.quant_config import OTHER_DIALECT, QuantConfig
from quantfront.core.deployment.destination import Destination

_MISSING = {"config": "A usable quantization config", "no-config": "A quantization config"}


def group_tensors(files: CheckpointFiles) -> Contents:
    """Group a checkpoint's tensors into matrices. An unusable config becomes a finding."""
    try:
        return Contents(files)
    except PatternError as error:
        return _without_quant_config(files, error)


def _without_quant_config(files: CheckpointFiles, error: PatternError) -> Contents:
    finding = Finding(
        code="config",
        message=f"The quantization config cannot be used. {error}",
        fix="Ask the checkpoint's producer to correct the quantization config.",
    )
    return Contents(replace(files, quant_config=None, findings=(*files.findings, finding)))


def fatal_errors(contents: Contents) -> tuple[Finding, ...]:
    """Return the errors that would stop every runtime from loading the checkpoint."""
    files, issues = contents.files, Issues()
    if files.quant_config and files.is_whole:
        document = DeployDocument(files.document or "")
        _check_against_config(contents, files.quant_config, document, Destination(), issues)
    return errors_in(files.findings) + errors_in(tuple(issues.findings()))


def storage_errors(contents: Contents) -> tuple[Finding, ...]:
    """Return the errors in how each matrix is stored. `contents` need not be a whole model."""
    files, issues = contents.files, Issues()
    if files.quant_config:
        document = DeployDocument(files.document or "")
        storage.check_tensors(contents, files.quant_config, document, Destination().runtime, issues)
    return errors_in(files.findings) + errors_in(tuple(issues.findings()))


def inspect(contents: Contents, destination: Destination) -> report.Inspection:
    """Check whether the runtime and hardware in `destination` can load the checkpoint."""
    try:
        return _inspect(contents, destination)
    except PatternError as error:  # raised while matching the runtime's own names for the modules
        return _inspect(_without_quant_config(contents.files, error), destination)


def _inspect(contents: Contents, destination: Destination) -> report.Inspection:
    files, issues = contents.files, Issues()
    quant_config, document = files.quant_config, DeployDocument(files.document or "")
    for error in (each for each in errors_in(files.findings) if each.code != OTHER_DIALECT):
        missing = _MISSING.get(error.code, "Complete weights, and an index that matches them")
        issues.note(
            EVERYTHING, Fault(error.code, "L3", error.message, error.fix, missing), error.modules
        )
    document_state = _document_state(files, document)
    if files.shards:
        _check_index_and_document(files, document_state, destination, issues)
    implicit: dict[str, str] = {}
    check_model(contents, destination, issues)
    if files.other_method:
        check_other_method(files.other_method, destination, issues)
    if quant_config:
        if files.is_whole:
            implicit = _check_against_config(contents, quant_config, document, destination, issues)
        check_methods(contents, quant_config, destination, issues)
        kv_cache.check_cache_method(quant_config, destination, issues)
        if destination.runtime != "ascend":
            check_agreement(contents, issues)
        else:
            check_ascend_fusion(contents, issues)
            for capability in {matrix.capability for matrix in contents.quantized}:
                issues.reach(
                    capability,
                    "L1",
                    "The model's code must map these modules, and prepare them after loading.",
                )
    warnings = [
        each
        for each in (*files.findings, *(quant_config.findings if quant_config else ()))
        if each.severity == "warning"
    ]
    findings = tuple(sorted([*issues.findings(), *warnings], key=lambda each: each.severity))
    traits, fallbacks = model_summary.traits_of(contents), issues.fallbacks()
    capabilities = dict(_capabilities(issues, traits))
    has_folder = bool(files.fingerprint)  # False if only a config was given
    return report.Inspection(
        ok=not errors_in(findings),
        level=max(each.level for each in capabilities.values()),
        structure="+".join(traits),
        findings=findings,
        destination=destination,
        blocks=files.setting("num_hidden_layers"),
        contract=_contract(files, document_state),
        capabilities=capabilities,
        targets=tuple(_targets(contents, quant_config, destination)) if quant_config else (),
        floats=tuple(_floats(contents, implicit)),
        effective_ignore=tuple(
            summarize([*(quant_config.ignore if quant_config else ()), *implicit])
        ),
        operators=tuple(operators(destination, traits, fallbacks)),
        fallbacks=tuple(fallbacks),
        requests=tuple(issues.requests()) if has_folder else (),
        memory=model_summary.memory_of(contents, destination) if files.is_whole else None,
        fingerprint=files.fingerprint,
    )


def _document_state(files: CheckpointFiles, document: DeployDocument) -> report.DocumentState:
    if files.document is None:
        return "missing"
    return "present" if document.is_filled() else "blank"


def _check_index_and_document(
    files: CheckpointFiles, state: report.DocumentState, destination: Destination, issues: Issues
) -> None:
    """Report a missing index or deploy document: an error on Ascend, and a warning elsewhere."""

    def lacks(code: str, message: str, missing: str, expected: str) -> None:
        fault = Fault(code, "L3", message, f"Ask the producer for {missing}.", missing, expected)
        if destination.runtime != "ascend":
            fault = replace(fault, level="L0", severity="warning")
        issues.note(EVERYTHING, fault)

    shards_needing_index = 1 if destination.runtime == "ascend" else 2
    if not files.has_index and len(files.shards) >= shards_needing_index:
        lacks(
            "no-index",
            "The checkpoint has no index of its shards.",
            "model.safetensors.index.json",
            "A weight_map from each tensor to its shard.",
        )
    if state == "present":
        return
    message = f"The checkpoint has no {DEPLOY_DOCUMENT}."
    if state == "blank":
        message = f"{DEPLOY_DOCUMENT} is a blank template: it names no format or no module."
    lacks(
        "deploy-document",
        message,
        DEPLOY_DOCUMENT,
        "What is quantized and how, what the tensors mean, what stays float, and how to serve it.",
    )


def _check_against_config(
    contents: Contents,
    quant_config: QuantConfig,
    document: DeployDocument,
    destination: Destination,
    issues: Issues,
) -> dict[str, str]:
    """Check that the stored tensors agree with the configs, which every runtime requires.

    Returns the modules that the config targets but that count as float, each with the reason.
    """
    implicit = storage.check_tensors(contents, quant_config, document, destination.runtime, issues)
    check_architecture(contents, issues)
    kv_cache.check_cache_scales(contents, quant_config, issues)
    _check_targets(contents, quant_config, issues)
    return implicit


def _check_targets(contents: Contents, quant_config: QuantConfig, issues: Issues) -> None:
    overlapping = [m for m in contents.matrices if len({each.scheme for each in m.naming}) > 1]
    message = "is targeted by groups of different schemes."
    fix = "Ask the producer for targets that do not overlap."
    issues.about(overlapping, Fault("overlapping-targets", "L0", message, fix, severity="warning"))
    if is_tied(contents.files):
        message = "is quantized, but tied to the embedding, which a runtime puts in its place."
        fault = Fault(
            "tied-head",
            "L3",
            message,
            "Ask the producer to untie the output head from the embedding, or leave it "
            "unquantized.",
            "An untied head",
        )
        issues.about((matrix for matrix in contents.quantized if matrix.family == "head"), fault)
    if not contents.quantized and (quant_config.groups or not quant_config.kv_cache):
        message = "The config declares quantization, but no matrix is stored quantized."
        fault = Fault(
            "no-coverage",
            "L3",
            message,
            "Ask the producer to check the modules that the quantization config targets.",
            "Quantized weights",
        )
        issues.note(EVERYTHING, fault)


def _capabilities(issues: Issues, traits: list[str]) -> Iterator[tuple[str, report.Capability]]:
    has = {
        "linear": True,
        "experts": "moe" in traits,
        "kv_cache": True,
        "indexer": "indexer" in traits,
    }
    for name in (name for name, is_there in has.items() if is_there):
        levels = [issues.levels[key] for key in (name, EVERYTHING) if key in issues.levels]
        level, reason = max(levels, key=lambda each: each[0], default=("L0", "No work is needed."))
        yield name, report.Capability(level=level, reason=reason)


def _contract(files: CheckpointFiles, document_state: report.DocumentState) -> report.Contract:
    declared = files.quant_config
    read = [
        t.values is not None
        for key, t in files.tensors.items()
        if "scale" in key.rpartition(".")[2]
    ]
    return report.Contract(
        key=declared.key if declared else None,
        dialect=declared.dialect if declared else None,
        producer=declared.producer if declared else "",
        groups=tuple(
            report.DeclaredGroup(
                name=group.name,
                scheme=group.label,
                targets=tuple(summarize(group.targets)),
                target_count=len(group.targets),
            )
            for group in (declared.groups if declared else ())
        ),
        ignore=tuple(summarize(declared.ignore)) if declared else (),
        ignore_count=len(declared.ignore) if declared else 0,
        kv_cache=declared.kv_cache.label if declared and declared.kv_cache else None,
        index=files.has_index,
        shards=len(files.shards),
        tensors=len(files.tensors),
        scales_read=sum(read),
        scales_unread=len(read) - sum(read),
        deploy_document=document_state,
    )


def _targets(
    contents: Contents, quant_config: QuantConfig, destination: Destination
) -> Iterator[report.QuantizedTarget]:
    alike = defaultdict(list)
    for matrix in contents.quantized:
        if matrix.scheme:
            layer = load_steps.runtime_object(destination, quant_config.dialect, matrix)
            alike[matrix.scheme, layer, tuple(load_steps.post_load(destination, matrix))].append(
                matrix
            )
    for (scheme, layer, steps), matrices in alike.items():
        parts = matrices[0].expected_parts()
        yield report.QuantizedTarget(
            **_module_counts(matrices),
            scheme=scheme.label,
            tensors={
                name: part.meaning for name, part in parts.items() if name in matrices[0].parts
            },
            runtime_object=layer,
            post_load=steps,
        )


def _floats(contents: Contents, implicit: dict[str, str]) -> Iterator[report.FloatModules]:
    by_reason, quant_config = defaultdict(list), contents.files.quant_config
    for matrix in contents.matrices:
        if matrix.is_float and (not matrix.group or matrix.name in implicit):
            if matrix.is_ignored:
                reason = "the config ignores it"
            elif contents.files.other_method or (quant_config and quant_config.is_native):
                reason = "it is stored in floats"
            else:
                reason = "no group targets it"
            by_reason[implicit.get(matrix.name, reason)].append(matrix)
    for why, matrices in by_reason.items():
        yield report.FloatModules(**_module_counts(matrices), why=why)


def _module_counts(matrices: list[Matrix]) -> dict[str, Any]:
    return {
        "modules": summarize(matrix.name for matrix in matrices),
        "count": len(matrices),
        "parameters": sum(matrix.parameters for matrix in matrices),
    }
