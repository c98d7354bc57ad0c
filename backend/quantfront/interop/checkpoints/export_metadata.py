"""Add the tokenizer, licences, recipe and deploy document to an exported checkpoint."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath

from quantfront.core.checkpoints.contents import DEPLOY_DOCUMENT, Contents
from quantfront.core.checkpoints.inspection import group_tensors, inspect
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.deployment.runtime_rules import needs_marlin
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.search.spec import ModelSource
from quantfront.core.units import format_count
from quantfront.interop.checkpoints.carried_files import RECIPE_FILE, carried_files, is_notice
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront.interop.model_source import quantized_as, read_config_file
from quantfront.interop.modelopt.recipe_writer import write_recipe


def add_export_metadata(
    folder: Path,
    source: Path,
    resolved: ResolvedRecipe,
    model: ModelSource,
    calibration: Calibration | None,
) -> None:
    """Add the source's tokenizer and licence files, the recipe and a deploy document."""
    carried = carried_files(source)
    for name in carried:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / name, folder / name)
    (folder / RECIPE_FILE).write_text(
        write_recipe("This checkpoint", resolved, calibration), "utf-8"
    )
    name = PurePath(model.name).name if model.local else f"{model.name}@{model.revision}"
    lines = _document_lines(
        group_tensors(read_checkpoint(folder)), name, ALGORITHMS[resolved.algorithm].label
    )
    text = "\n".join([*lines, *_release_lines(source, resolved), *_licence_lines(carried)])
    (folder / DEPLOY_DOCUMENT).write_text(text + "\n", "utf-8")


def _release_lines(source: Path, resolved: ResolvedRecipe) -> Iterator[str]:
    """Say what the checkpoint keeps of a source that was released quantized."""
    if how := quantized_as(read_config_file(source / "config.json", source.name)):
        yield "\n## The baseline\n"
        yield (
            f"The source was released quantized, as {how}, and that release is the baseline. "
            f"Modules that hold its quantized weights bit for bit: "
            f"{len(resolved.kept) + len(resolved.drafts_kept):,}. The others were made from its "
            "dequantized weights."
        )


def _licence_lines(carried: list[str]) -> Iterator[str]:
    yield "\n## Licence\n"
    if notices := [f"`{name}`" for name in carried if is_notice(name)]:
        yield f"The source's terms are in {', '.join(notices)}."
    else:
        yield "No licence file was found with the source. Look up its terms before you share this."


def _document_lines(contents: Contents, source: str, algorithm: str) -> Iterator[str]:
    reports = [inspect(contents, Destination(runtime=name)) for name in RUNTIMES]
    first = reports[0]
    yield (
        f"# Deploying this checkpoint\n\nSource: `{source.replace('`', '')}`. Algorithm: "
        f"{algorithm}."
    )
    yield f"Checkpoint format: {first.contract.dialect}. The recipe is in `{RECIPE_FILE}`."
    by_scheme = defaultdict(list)
    for target in first.targets:
        by_scheme[target.scheme].append(target)
    yield "\n## What is quantized"
    for scheme, targets in by_scheme.items():
        yield f"\n{scheme}, {format_count(sum(each.parameters for each in targets))} weights:\n"
        yield from sorted(f"- `{name}`" for target in targets for name in target.modules)
        yield "\n| Tensor | Meaning |\n|---|---|"
        meanings = {name: text for target in targets for name, text in target.tensors.items()}
        yield from (f"| `{name}` | {meaning} |" for name, meaning in meanings.items())
    if first.contract.kv_cache:
        yield (
            f"\nThe KV cache is {first.contract.kv_cache}: keys are divided by `k_scale`, and "
            "values by `v_scale`."
        )
    yield "\n## What stays float\n"
    yield from sorted(f"- `{name}`" for each in first.floats for name in each.modules)
    yield f"- Norms and biases{'' if first.contract.kv_cache else ', and the KV cache'}."
    yield "\n## How to serve it\n\nFrom this folder, with the parallel size that you need:\n"
    for report in reports:
        command = report.destination.serve_command(
            ".", report.has_fp8_cache, marlin=needs_marlin(report.findings)
        )
        yield f"- {report.destination.label}: {f'`{command}`' if report.ok else 'cannot load it.'}"
    yield (
        "\nThese follow each runtime's source or docs. `quantfront inspect . --gpu NAME` checks "
        "the hardware."
    )
    if first.contract.dialect == "modelopt":
        yield "Plain transformers ignores ModelOpt's scales, and computes garbage."
    elif any(matrix.family == "routed_experts" for matrix in contents.quantized):
        yield (
            "Do not judge it in plain transformers, which fuses a block's experts. "
            "That skips the rounding of their activations, refuses them in INT8, and fills them "
            "with noise where the source stores them fused, as Granite does."
        )
