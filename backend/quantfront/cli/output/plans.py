"""Print a recipe's cost plan, and a survey of earlier work."""

from collections.abc import Callable, Iterator

from quantfront import schemas
from quantfront.cli.output.terminal import write, write_findings, write_table
from quantfront.core.deployment.cost import Cost
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.structure import FAMILY_LABELS
from quantfront.core.units import format_bytes, format_count


def print_plan(plan: schemas.Plan) -> None:
    write(
        f"{plan.recipe}, as {plan.dialect} for {RUNTIMES[plan.runtime].label}.\n"
        f"The model has {format_count(plan.parameters)} parameters, and uses "
        f"{format_count(plan.active_parameters)} for each token. Its source is {plan.source}."
    )
    write_table(("Family", "Weights", "Formats"), list(_coverage_rows(plan)))
    costs: dict[str, Cost] = {"This recipe": plan}
    if plan.unquantized:
        costs[plan.source] = plan.unquantized
    write_table(
        ("Serving estimate", *costs),
        [(label, *map(show, costs.values())) for label, show in _estimate_rows(plan)],
    )
    before = plan.unquantized.throughput if plan.unquantized else None
    if plan.throughput and before and plan.throughput.token_ms > before.token_ms:
        write(
            f"It is estimated to be slower than {plan.source}, as can happen with a small model, "
            "or with weight-only formats in large batches."
        )
    _print_needs(plan)
    write(plan.calibration.description)
    write_findings(plan.findings)
    write("The recipe can be built." if plan.ok else "The recipe is refused.")
    if plan.ok:
        write(plan.build.obstacle or f"A worker can build it: {plan.build.worker}.")


def print_survey(survey: schemas.Survey) -> None:
    finds = sorted(survey.finds, key=lambda each: each.kind == "unrecognised")
    write_table(("Path", "Kind", "Detail"), [(f.path, f.kind, f.detail) for f in finds])
    if any(each.kind != "unrecognised" for each in finds):
        write(
            f"To start a search from this work, add this to a spec: earlier_work: {survey.folder}"
        )
    else:
        write(f"{survey.folder} holds nothing that a search could start from.")


def _print_needs(plan: schemas.Plan) -> None:
    work = {
        "Sampling text": plan.calibration.sampling,
        "Build": plan.build,
        "Sensitivity": plan.sensitivity,
        "Scoring by likelihood": plan.scoring,
        "Generating answers": plan.generation,
    }
    rows = [
        (
            name,
            f"{format_bytes(needs.device_bytes)}, {needs.device.upper()}",
            format_bytes(needs.host_bytes),
            format_bytes(needs.disk_bytes) if needs.disk_bytes else "none",
            needs.worker or "none",
        )
        for name, needs in work.items()
    ]
    write_table(("Least needed for", "Device", "Main memory", "Disk", "Worker"), rows)
    if download := plan.build.download_bytes:
        write(f"Each disk figure includes the same download of {format_bytes(download)}.")
    write("Generating is not streamed: it needs the model loaded, packed if need be, or a server.")


def _coverage_rows(plan: schemas.Plan) -> Iterator[tuple[str, str, str]]:
    for family, counts in plan.coverage.items():
        total = sum(counts.values())
        labels = {name: "float" if name == "bf16" else FORMATS[name].label for name in counts}
        shares = ", ".join(f"{count / total:.0%} {labels[name]}" for name, count in counts.items())
        yield FAMILY_LABELS[family], format_count(total), shares


def _estimate_rows(plan: schemas.Plan) -> Iterator[tuple[str, Callable[[Cost], str]]]:
    """Yield each row's label, and the function that formats its cell from a cost."""

    def time_of(figure: str) -> Callable[[Cost], str]:
        def show(cost: Cost) -> str:
            time = getattr(cost.throughput, figure)
            return f"{time:,.0f} ms" if time >= 100 else f"{time:.3g} ms"

        return show

    yield "Bits per decoder weight", lambda cost: f"{cost.bits:.2f}"
    yield "Checkpoint", lambda cost: format_bytes(cost.checkpoint_bytes)
    if plan.draft_bytes:
        yield "Of that, draft (MTP) blocks", lambda cost: format_bytes(cost.draft_bytes)
    yield "Read per token", lambda cost: format_bytes(cost.active_bytes)
    yield (
        f"KV cache, {plan.kv_cache_tokens:,} tokens",
        lambda cost: format_bytes(cost.kv_cache_bytes),
    )
    if plan.throughput:
        workload = plan.workload
        yield f"{plan.gpu} GPUs needed", lambda cost: str(cost.gpus_needed)
        yield "Times are for", lambda cost: str(cost.replica or "")
        yield f"Prefill of {workload.input_tokens:,} tokens", time_of("prefill_ms")
        yield "Decode step", time_of("decode_ms")
        yield "GPU time per output token", time_of("token_ms")
