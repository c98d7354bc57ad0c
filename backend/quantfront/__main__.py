"""`python -m quantfront`, which needs no script on the PATH."""

from quantfront.cli.main import app

app(prog_name="quantfront")
