"""A real search on a tiny model, whose candidates tests check in servers on loopback."""

import threading
from contextlib import contextmanager
from pathlib import Path

from typer.testing import CliRunner

from quantfront import schemas
from quantfront.cli.main import app
from quantfront.interop.data.text import built_in_passages
from quantfront.schemas import PageParams
from quantfront.services.actors import local_user
from quantfront.services.caller import LocalCaller
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.checkpoints import integrations, server_checks
from quantfront.services.searches import lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from tests.support import stand_in_vllm
from tests.support.models import save_tiny_model
from tests.support.task_files import write_task
from tests.support.workers import drain

WORKLOAD = {"input_tokens": 24, "output_tokens": 6, "batch": 2}


def fluent_model(tmp_path_factory):
    """A tiny model that has learnt to answer the smoke check's prompts. It is trained once."""
    if not (folder := tmp_path_factory.getbasetemp() / "fluent").exists():
        save_tiny_model(tmp_path_factory.mktemp("training"), 250, fluent=True).rename(folder)
    return folder


class ServedSearch:
    """A search with an FP8 export in ModelOpt's format and an INT8 one in compressed-tensors."""

    def __init__(self, model, folder, benchmarks):
        self.workspace = Workspace(Settings(home=folder / "home"))
        self.caller = LocalCaller(folder)
        spec = {"model": str(model), "objective": "memory", "family": "fp8", "mode": "review"}
        spec |= {"benchmarks": benchmarks, "limit": 10, "workload": WORKLOAD, "gpu": "H100"}
        spec |= {"recipes": [{"format": "int8", "name": "int8"}, {"format": "fp8", "name": "fp8"}]}
        search_id = lifecycle.create_or_resume(
            self.workspace, local_user(), parse_spec(spec), folder
        )
        drain(self.workspace)
        self.rows = {
            c.name: c for c in search_queries.get_search(self.workspace, search_id).candidates
        }

    def check(self, name, **asked):
        candidate_id, new = self.rows[name].id, schemas.NewCheck(**asked)
        server_checks.check(self.workspace, local_user(), candidate_id, new, self.caller)
        drain(self.workspace)
        last = server_checks.list_checks(self.workspace, candidate_id, PageParams()).items[0]
        return candidate_queries.get_candidate(self.workspace, candidate_id), last


def search_on_text(model, folder):
    """Run a search with one built-in text and one lm-eval task."""
    rows = [{"text": p[:100]} for p in built_in_passages("python-docs")[:16]]
    task = write_task(folder, "wikitext", rows)
    return ServedSearch(
        model, folder, [{"name": "python-docs", "items": 16}, {"name": task.name, "limit": 50}]
    )


@contextmanager
def stand_in(folder, **options):
    with stand_in_vllm.make_server(Path(folder), **options) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def verified(workspace, folder, **asked):
    new = schemas.NewIntegration(path=str(folder), reason="Try it.")
    made = integrations.adapt(workspace, local_user(), new)
    integrations.verify(workspace, made, schemas.NewVerification(**asked), LocalCaller(folder))
    drain(workspace)
    checks = integrations.get_integration(workspace, made).verification.checks
    return ({c.name: c for c in checks if c.where == at} for at in ("reference loader", "runtime"))


def statuses(checks):
    return "".join(check.status[0] for check in checks.values())


def run_command(search, *arguments):
    """Run the CLI in the search's home, and return its exit code and output."""
    environment = {"QUANTFRONT_HOME": str(search.workspace.settings.home)}
    result = CliRunner().invoke(
        app, list(map(str, arguments)), env=environment, catch_exceptions=False
    )
    return result.exit_code, result.output
