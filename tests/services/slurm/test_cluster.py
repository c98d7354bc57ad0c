import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from pydantic import SecretStr

from quantfront.services.errors import InvalidInput
from quantfront.services.slurm.checks import check_slurm
from quantfront.services.slurm.cluster import read_cluster
from quantfront.services.slurm.commands import Slurm
from quantfront.settings import Settings

PARTITION = {"name": "gpu", "gpu": "h100", "cpus": 8, "memory_gb": 100}
CLUSTER = {"partitions": [PARTITION], "time_limit": "4h", "most_at_once": 2}


@pytest.fixture
def written(tmp_path):
    def write(content):
        path = tmp_path / "slurm.yaml"
        path.write_text(content if isinstance(content, str) else json.dumps(CLUSTER | content))
        return path

    return write


def test_the_example_in_the_docs_is_read(written):
    page = (Path(__file__).parents[3] / "docs" / "slurm.md").read_text()
    offers = read_cluster(written(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])).offers
    assert [(o.name, o.slot.memory_bytes, o.slot.sm, o.time_limit_minutes) for o in offers] == [
        ("Slurm partition gpu (1 x H100)", 80 * 10**9, 90, 240),
        ("Slurm partition gpu (8 x H100)", 640 * 10**9, 90, 120),
        ("Slurm partition cpu (CPU, 32.00 GB)", 32 * 10**9, None, 240),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"partitions: {[PARTITION]}\nmost_at_once: 1\ntime_limit: 4:00:00", "such as 90m, 4h"),
        ({"time_limit": "1m"}, "leaves no time to work"),
        ({"most_at_once": 0}, "most_at_once"),
        ({"most": 1}, "The key 'most' is unknown"),
        ({"partitions": [PARTITION, PARTITION]}, "listed twice"),
        ({"partitions": [PARTITION | {"name": "a,b"}]}, "Give one name"),
        ({"partitions": [PARTITION | {"gpu": "A10"}]}, "gpu_memory_gb and compute_capability"),
        ({"partitions": [PARTITION | {"gpu": None, "gpus": 2}]}, "needs gpu"),
        ({"sbatch_options": ["-A research"]}, "--name=value"),
        ({"sbatch_options": ["--arr=1-100"]}, "--array is set by Quantfront"),
        ({"setup_script": "setup.sh"}, "absolute path"),
    ],
)
def test_a_mistake_is_named(written, content, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        read_cluster(written(content))


def test_a_missing_file_or_a_missing_sbatch_is_named(written, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "absent.yaml" in check_slurm(Settings(slurm=tmp_path / "absent.yaml"))[1]
    assert "sbatch is not on the PATH" in check_slurm(Settings(slurm=written({})))[1]
    assert check_slurm(Settings())[0] == "ok"


def test_secrets_reach_a_worker_only_through_its_environment(written, tmp_path, monkeypatch):
    url = "postgresql://user:hunter2@db/name"
    passed = {"QUANTFRONT_DATABASE_URL": url, "HF_TOKEN": "hunter2", "SLURM_CONF": "/slurm.conf"}
    withheld = ("QUANTFRONT_SLURM", "QUANTFRONT_WEBHOOK_SECRET", "SBATCH_ARRAY_INX", "SLURM_JOB_ID")
    settings = Settings(home=tmp_path, database_url=SecretStr(url))
    for name, value in (passed | dict.fromkeys(withheld, "hunter2")).items():
        monkeypatch.setenv(name, value)
    command = ["/opt/it's here/quantfront"]
    slurm = Slurm(read_cluster(written({"command": command})), settings)
    [offer] = slurm.cluster.offers
    script, environment = slurm.script("name", offer), slurm.environment()
    assert "hunter2" not in " ".join([script, *slurm.options("name", offer)])
    assert shlex.split(script.splitlines()[-1])[:3] == ["exec", *command, "worker"]
    assert passed.items() <= environment.items() and not environment.keys() & withheld

    bare = Slurm(read_cluster(written({"pass_environment": False})), settings).environment()
    assert "hunter2" not in str(bare) and bare["SLURM_CONF"] == "/slurm.conf"


def test_a_worker_does_not_get_the_token_that_submitted_it(written, monkeypatch):
    monkeypatch.setenv("SLURM_JWT", "hunter2")
    slurm = Slurm(read_cluster(written({"command": ["sh", "-c", "env"]})), Settings())
    script, environment = slurm.script("name", slurm.cluster.offers[0]), slurm.environment()
    seen = subprocess.check_output(["bash", "-c", script], env=environment, text=True)
    assert environment["SLURM_JWT"] == "hunter2"
    assert ("QUANTFRONT_HOME=" in seen, "hunter2" in seen) == (True, False)
