"""Peak memory, estimates, digests and speed of streamed jobs, on generated models and a CPU.

Usage: python -m benchmarks.streaming [ROW ...]
The rows are dense, moe, estimates, 8b, digests and speed, and all run by default. Each job runs in
a process of its own, as under a worker. Except in the speed row, a capped job gets its estimate as
its cap, which is the least that the scheduler accepts. The exit status is 1 if a target is missed.

The 8b row needs 36 GB of free space in the temporary folder.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.generated import LLAMA_8B, Shapes, size_on_disk, write_model
from benchmarks.worker_jobs import Done, Job, Model
from quantfront.core.quantization.recipe import BUILT_IN, Recipe

# Narrow, as GPTQ's time grows with the width. With ten times the blocks, each takes about 2 GB.
DENSE = Shapes(blocks=34, hidden=512, mlp=1024)
MOE = Shapes(blocks=16, hidden=256, mlp=512, experts=16)
# In each of these, one thing outweighs the imports.
LOPSIDED = {
    "large block": Shapes(blocks=1, hidden=2048, mlp=8192),
    "many experts": Shapes(blocks=1, hidden=1024, mlp=512, experts=64),
    "wide MLP": Shapes(blocks=2, hidden=128, mlp=8192),
    "large vocabulary": Shapes(blocks=1, hidden=1024, mlp=1024, vocabulary=131072),
}
# In FP8 it searches no block scales, and so is several times as quick as in 4 bits.
HESSIAN_GPTQ = Recipe(format="fp8", algorithm="hessian-gptq")
MOST_GROWTH, MOST_ESTIMATE, MOST_SLOWDOWN, CAP_FOR_8B = 1.2, 1.25, 1.3, 6_000_000_000
# Under the least cap, the model is read again for each passage. This lets several share a reading.
WAVE_BYTES = 80_000_000
COLUMNS = (
    "| Model | Job | On disk | Estimate | Peak | Estimate ÷ peak | Time |\n" + "|---" * 7 + "|"
)

missed: list[str] = []


@contextmanager
def generated(name: str, shapes: Shapes, tokens: int = 128) -> Iterator[Model]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_model(Path(scratch) / "model", shapes)
        yield Model(name, folder, Path(scratch) / "artifacts", tokens)


def target(is_met: bool, figure: str) -> None:
    print(f"{figure}{'' if is_met else ' MISSED'}", flush=True)
    if not is_met:
        missed.append(figure)


def run_at_least(model: Model, job: Job) -> Done:
    """Run a job under its estimate as the cap, and print its line of the table."""
    estimate = job.needs.cpu_bytes
    done = model.run(job, estimate)
    peak, sizes = done.usage.peak_bytes, (size_on_disk(model.folder), estimate)
    cells = [f"{size / 1e6:,.0f} MB" for size in (*sizes, peak)]
    cells += [f"{estimate / peak:.2f}", f"{done.usage.seconds:.0f} s"]
    print(f"| {model.name} | {job.name} | {' | '.join(cells)} |", flush=True)
    if not peak <= estimate <= MOST_ESTIMATE * peak:
        missed.append(f"The estimate of {job.name} on {model.name} is {estimate / peak:.2f}x.")
    return done


def depth(name: str, shapes: Shapes) -> None:
    """Ten times the blocks take at most 1.2 times the memory."""
    print(COLUMNS)
    peaks: dict[str, list[int]] = {}
    for blocks in (shapes.blocks, 10 * shapes.blocks):
        with generated(f"{name}, {blocks} blocks", replace(shapes, blocks=blocks)) as model:
            build = model.build("Hessian GPTQ", HESSIAN_GPTQ)
            built = run_at_least(model, build)
            others = [model.sensitivity(), model.scoring(built.result.checkpoint, passages=2)]
            jobs = {build.name: built} | {job.name: run_at_least(model, job) for job in others}
            times_the_cap = size_on_disk(model.folder) / max(
                job.needs.cpu_bytes for job in (build, *others)
            )
        for job_name, done in jobs.items():
            peaks.setdefault(job_name, []).append(done.usage.peak_bytes)
    print()
    target(times_the_cap >= 2, f"The deeper model is {times_the_cap:.1f} times the largest cap.")
    for job_name, (shallow, deep) in peaks.items():
        growth = deep / shallow
        target(growth <= MOST_GROWTH, f"{name}, {job_name}: {growth:.2f}x the peak at 10x blocks.")


def estimates() -> None:
    """The estimates hold where a block, a Hessian, a batch or the head outweighs the imports."""
    print(COLUMNS)
    for name, shapes in LOPSIDED.items():
        with generated(name, shapes, tokens=1024) as model:
            built = run_at_least(model, model.build("FP8", BUILT_IN["fp8"]))
            run_at_least(model, model.build("Hessian GPTQ", HESSIAN_GPTQ.but(format="int4")))
            run_at_least(model, model.sensitivity())
            run_at_least(model, model.scoring(built.result.checkpoint, passages=2))


def llama_8b() -> None:
    """A model with Llama-3.1-8B's shapes is built in FP8 and scored within 6 GB."""
    print(COLUMNS)
    with generated("Llama-3.1-8B's shapes", LLAMA_8B) as model:
        built = run_at_least(model, model.build("FP8", BUILT_IN["fp8"]))
        scored = run_at_least(model, model.scoring(built.result.checkpoint, passages=2))
    print()
    peak = max(built.usage.peak_bytes, scored.usage.peak_bytes)
    is_scored = bool(scored.result.rounds)
    target(is_scored and peak <= CAP_FOR_8B, f"8B: built and scored in {peak / 1e9:.2f} GB.")


def digests() -> None:
    """Neither a cap nor a kill changes a checkpoint."""
    shapes = replace(DENSE, blocks=12)
    with generated("dense", shapes, tokens=256) as free:
        capped, killed = (free.with_store(name) for name in ("capped", "killed"))
        job = free.build("Hessian GPTQ", HESSIAN_GPTQ.but(format="w4a16-nvfp4"))
        for progress in (0.25, 0.6):
            killed.kill(job, progress)
        caps = {free: None, capped: job.needs.cpu_bytes, killed: job.needs.cpu_bytes}
        built = {model: model.run(job, cap) for model, cap in caps.items()}
    distinct = len({done.result.checkpoint.digest for done in built.values()})
    reused = built[killed].log.count("Reusing block")
    target(
        distinct == 1 and reused > 0,
        f"Built without a cap, under the least cap, and killed twice: {distinct} distinct digest. "
        f"The last attempt reused {reused} of {shapes.blocks} blocks.",
    )


def speed() -> None:
    """Streamed scoring gives resident scoring's outcomes, in at most 1.3 times the time."""
    outcomes, seconds = [], []
    with generated("dense", replace(DENSE, blocks=80)) as free:
        for model, residency in ((free, "resident"), (free.with_store("capped"), "streamed")):
            built = model.run(model.build("FP8", BUILT_IN["fp8"]), None)
            job = model.scoring(built.result.checkpoint, passages=8)
            cap = None if model is free else job.needs.cpu_bytes + WAVE_BYTES
            done = model.run(job, cap)
            for scored in ("the baseline", "the export"):
                if f"Loading {scored} {residency}" not in done.log:
                    sys.exit(f"In this run {scored} was not {residency}:\n{done.log}")
            (scores,) = done.result.rounds
            outcomes.append([*map(model.artifacts.outcomes, (scores.baseline, scores.candidate))])
            seconds.append(done.usage.seconds)
    is_same, slowdown = outcomes[0] == outcomes[1], seconds[1] / seconds[0]
    target(is_same, f"Streamed and resident outcomes are {'equal' if is_same else 'different'}.")
    target(
        slowdown <= MOST_SLOWDOWN,
        f"Under a cap of {cap / 1e6:.0f} MB, {WAVE_BYTES / 1e6:.0f} MB over the least, streamed "
        f"scoring took {seconds[1]:.0f} s: {slowdown:.2f}x resident scoring's time.",
    )


ROWS = {
    "dense": lambda: depth("dense", DENSE),
    "moe": lambda: depth("MoE", MOE),
    "estimates": estimates,
    "8b": llama_8b,
    "digests": digests,
    "speed": speed,
}


def main() -> None:
    if unknown := [name for name in sys.argv[1:] if name not in ROWS]:
        sys.exit(f"There is no row {unknown[0]}. Choose from {', '.join(ROWS)}.")
    for name in sys.argv[1:] or ROWS:
        ROWS[name]()
        print()
    if missed:
        sys.exit("\n".join(["Missed:", *missed]))


if __name__ == "__main__":
    main()
