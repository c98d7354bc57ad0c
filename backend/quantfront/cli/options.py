"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
Server = Annotated[str | None, typer.Option(envvar="QUANTFRONT_SERVER", help="Use this server.")]
Token = Annotated[
    str | None, typer.Option(envvar="QUANTFRONT_TOKEN", help="Your token for that server.")
]
Gpu = Annotated[str, typer.Option(help="A100, L40S, H100, H200, B200 or RTX5090.")]
Ranks = Annotated[int, typer.Option(help="The tensor-parallel size.")]
CandidateId = Annotated[int, typer.Argument(help="A candidate's id.")]
SearchId = Annotated[int, typer.Argument(help="A search's id.")]
BaselineName = Annotated[str | None, typer.Option(help="The baseline's row in a table.")]
Scale = Annotated[
    str | None, typer.Option(help="fraction or percent, for a table's scores without a % sign.")
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD", help="A setting that is meant to differ, such as kv_cache_dtype."
    ),
]
Tokenizer = Annotated[
    Path | None, typer.Option(help="A tokenizer.json, to count output tokens and cut-off answers.")
]
Checkpoint = Annotated[str | None, typer.Option(help="Where its weights are.")]
Figures = Annotated[
    list[str] | None, typer.Option(metavar="NAME=NUMBER", help="Its cost, as in active_gb=4.5.")
]
