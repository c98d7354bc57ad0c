"""Arguments and options that several commands take."""

import math
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_PORT = 8000
CAP_BELONGS_TO_WORKERS = (
    "--memory-gb caps only the jobs that this command runs itself, and here workers run them. "
    "Give it to `quantfront worker` instead."
)


def not_blank(value: str | None) -> str | None:
    """Refuse an empty value, which is what a script passes for a variable that is not set."""
    if value is not None and not value.strip():
        raise typer.BadParameter("It is empty.")
    return value


def _a_number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise typer.BadParameter("It is not a number.")
    return value


Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
Server = Annotated[
    str | None,
    typer.Option(envvar="QUANTFRONT_SERVER", help="Run on the Quantfront server at this URL."),
]
Token = Annotated[
    str | None, typer.Option(envvar="QUANTFRONT_TOKEN", help="Your bearer token for that server.")
]
MemoryCap = Annotated[
    float | None,
    typer.Option(
        min=0.001,
        max=1e6,
        callback=_a_number,
        help="The most memory in GB that each job may use: on each GPU, or else in its process. "
        "Without it, jobs fit themselves to the device.",
    ),
]
Host = Annotated[
    str, typer.Option(help="The address to listen on. Without accounts, it must be loopback.")
]

CandidateId = Annotated[int, typer.Argument(help="A candidate's id.")]
SearchId = Annotated[int, typer.Argument(help="A search's id.")]
Target = Annotated[
    str | None,
    typer.Option(
        callback=not_blank,
        help="What a checkpoint is promoted for: its runtime and GPU, as in vllm-h100, or a name "
        "that was given instead.",
    ),
]
Reason = Annotated[str, typer.Option(help="Why you decided so, for the record.")]
Acknowledge = Annotated[
    bool, typer.Option("--acknowledge", help="Accept what could not be verified about the scores.")
]
Override = Annotated[
    bool, typer.Option("--override", help="Promote without a pass. It needs an admin and --reason.")
]
SearchName = Annotated[str | None, typer.Option(help="A name for the new search.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the effect, and change nothing.")]

Detach = Annotated[
    bool, typer.Option("--detach", help="Start the search and exit. `wait` follows it.")
]
Timeout = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="SECONDS",
        callback=_a_number,
        help="Exit with 124 if the search is still running then. It is not cancelled.",
    ),
]
RequestKey = Annotated[
    str | None,
    typer.Option(
        callback=not_blank,
        help="A name for this request, such as a pipeline's id. Repeating the command with the "
        "same key starts nothing new.",
    ),
]

GpuName = Annotated[
    str,
    typer.Option(
        help="A100, L4, L40S, H20, H100, H200, B200, B300, RTX5090 or RTXPRO6000. Or another GPU's "
        "figures, as in 'name=A10, compute_capability=8.6, memory_gb=24, gb_per_second=600, "
        "bf16_tflops=125'."
    ),
]
TensorParallel = Annotated[int, typer.Option(help="The tensor-parallel size.")]
Revision = Annotated[str | None, typer.Option(help="The model's revision on the hub.")]

BaselineName = Annotated[
    str | None, typer.Option(help="The name of the baseline's row in a table of scores.")
]
Scale = Annotated[
    str | None,
    typer.Option(
        help="How to read CSV scores that have no % sign: fraction (0.62) or percent (62)."
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD",
        help="An evaluation setting that may differ between the baseline's and the candidate's "
        "runs, such as kv_cache_dtype.",
    ),
]
TokenizerFile = Annotated[
    Path | None, typer.Option(help="A tokenizer.json, to count output tokens and cut-off answers.")
]
CheckpointLocation = Annotated[str | None, typer.Option(help="Where the candidate's weights are.")]
EvaluatedCandidate = Annotated[
    int | None,
    typer.Option(
        "--candidate",
        metavar="ID",
        help="The search's own candidate that was evaluated. The results then join its verdict.",
    ),
]
CostFigures = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=NUMBER", help="The candidate's cost, as in active_gb=4.5."),
]
CheckpointFolder = Annotated[
    str, typer.Argument(metavar="DIR", help="A quantized checkpoint's folder.")
]
Endpoint = Annotated[
    str | None,
    typer.Option(
        metavar="NAME[#MODEL]",
        help="A running inference server: its name in QUANTFRONT_ENDPOINTS or, without --server, "
        "its URL.",
    ),
]
ServerFlags = Annotated[
    str, typer.Option(help="Flags for a server that the worker starts, as in '--enforce-eager'.")
]
