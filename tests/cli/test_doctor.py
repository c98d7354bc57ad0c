import json
import sqlite3
from contextlib import closing

from quantfront.cli import diagnostics
from tests.support.servers import free_port


def checks(cli):
    done = cli("doctor", "--json")
    found = {each["name"]: each for each in json.loads(done.stdout)["checks"]}
    assert all(each["fix"] for each in found.values() if each["status"] != "ok")
    errors = {name for name, each in found.items() if each["status"] == "error"}
    assert (done.exit_code, "secret" in done.stdout) == (int(bool(errors)), False)
    return errors, found


def test_a_new_machine_is_sound_and_is_left_as_it_was(cli, tmp_path):
    assert (checks(cli)[0], (tmp_path / "home").exists()) == (set(), False)


def test_a_teams_servers(cli, postgres, redis, monkeypatch):
    monkeypatch.setenv("QUANTFRONT_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("QUANTFRONT_BROKER_URL", redis.url)
    assert checks(cli)[1]["database"]["fix"] == "Run: quantfront migrate"
    cli("migrate")
    assert {checks(cli)[1][name]["status"] for name in ("database", "broker")} == {"ok"}
    monkeypatch.setenv(
        "QUANTFRONT_DATABASE_URL", f"postgresql://a:secret@127.0.0.1:{free_port()}/b"
    )
    monkeypatch.setenv("QUANTFRONT_BROKER_URL", f"redis://:secret@127.0.0.1:{free_port()}")
    assert checks(cli)[0] == {"database", "broker"}


def test_each_fault_of_one_machine_is_found(cli, workspace, tmp_path, monkeypatch):
    with closing(sqlite3.connect(workspace.settings.embedded_database)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    monkeypatch.setattr(diagnostics, "requires", lambda _: ["pydantic<1", "no-such-package"])
    errors, found = checks(cli)
    assert (errors, "no-such-package is missing" in found["versions"]["message"]) == (
        {"database", "versions"},
        True,
    )
    monkeypatch.setenv("QUANTFRONT_HOME", str(workspace.settings.embedded_database / "below"))
    assert "disk" in checks(cli)[0]


def test_a_mistyped_address_makes_no_file_and_shows_no_password(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTFRONT_DATABASE_URL", f"sqlite:///{tmp_path}/typo.db")
    assert (checks(cli)[1]["database"]["status"], list(tmp_path.glob("*.db"))) == ("warning", [])
    monkeypatch.setenv("QUANTFRONT_BROKER_URL", "redis://:secret/x@127.0.0.1:1/0")
    done = cli("doctor")
    assert (done.exit_code, "%2F" in done.output, "secret" in done.output) == (2, True, False)


def test_the_fix_names_the_extra_that_is_at_fault(cli, monkeypatch):
    monkeypatch.setattr(diagnostics, "requires", lambda _: ['pydantic<1; extra == "mlflow"'])
    assert "[mlflow]" in checks(cli)[1]["versions"]["fix"]


def test_a_slurm_file_that_is_missing(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTFRONT_SLURM", str(tmp_path / "absent.yaml"))
    assert checks(cli)[0] == {"slurm"}
