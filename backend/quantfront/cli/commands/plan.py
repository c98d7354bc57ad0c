"""`plan`: estimate what a recipe costs."""

from typing import Annotated

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import SEARCHES_PANEL, command
from quantfront.cli.options import GpuName, Json, Revision, TensorParallel

app = typer.Typer()


@command(app, panel=SEARCHES_PANEL)
def plan(
    backend: Backend,
    model: Annotated[str, typer.Argument(help="A hub id, a folder or a config.json.")],
    recipe: Annotated[
        str,
        typer.Option(
            help="A format such as fp8, nvfp4 or w8a16, int4-awq, a file or a ModelOpt name."
        ),
    ],
    runtime: Annotated[str, typer.Option(help="vllm, sglang or trtllm.")] = "vllm",
    gpu: GpuName = "H100",
    tp: TensorParallel = 1,
    context_length: Annotated[
        int | None,
        typer.Option(help="Add a KV cache of this many tokens to the bytes read per token."),
    ] = None,
    input_tokens: Annotated[int, typer.Option(help="Input tokens in each request.")] = 1024,
    output_tokens: Annotated[int, typer.Option(help="Output tokens in each request.")] = 256,
    batch: Annotated[int, typer.Option(help="How many requests are decoded together.")] = 1,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Estimate what a recipe would quantize and cost, from the model's config alone.

    Exits with 0 if the recipe can be built, 1 if it is refused and 2 for bad input.
    """
    from quantfront.cli.output.plans import print_plan
    from quantfront.cli.output.terminal import report
    from quantfront.core.search.spec import PlanSpec
    from quantfront.services.validation import parse

    given = {
        "model": model,
        "revision": revision,
        "recipe": recipe,
        "runtime": runtime,
        "gpu": gpu,
        "tensor_parallel": tp,
        "context_length": context_length,
        "workload": {"input_tokens": input_tokens, "output_tokens": output_tokens, "batch": batch},
    }
    result = backend.plan(parse(PlanSpec, given, "plan"))
    report(result, as_json, print_plan)
    raise typer.Exit(exit_codes.SUCCESS if result.ok else exit_codes.FAILURE)
