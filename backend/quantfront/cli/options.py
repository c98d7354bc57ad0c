"""Options that several commands take."""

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
