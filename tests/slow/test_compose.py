"""docker-compose.yml is checked by Compose, and its commands are run as plain processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path

import httpx2
import pytest
import yaml

from quantfront.client import ApiError, Client
from tests.support.journey import QUANTFRONT
from tests.support.needs import unavailable
from tests.support.servers import S3, Redis, Server, free_port, program
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
PASSWORDS = {"POSTGRES_PASSWORD": "first", "REDIS_PASSWORD": "second"}


def compose_config(variables, *files):
    for command in (["docker", "compose"], ["docker-compose"]):
        quiet = {"capture_output": True, "text": True, "check": False, "cwd": ROOT}
        if (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], **quiet).returncode
        ):
            options = ["--env-file", os.devnull, "--profile", "gpu", "config"]
            options = [*(f"--file={name}" for name in files), *options]
            environment = {key: os.environ[key] for key in ("PATH", "HOME")} | variables
            return subprocess.run([*command, *options], env=environment, **quiet)
    return unavailable("Docker Compose is not installed.")


@pytest.fixture(scope="module")
def services():
    checked = compose_config(PASSWORDS)
    assert checked.returncode == 0, checked.stderr
    return yaml.safe_load(checked.stdout)["services"]


def test_the_file_has_no_default_password_and_no_root(services):
    for missing in PASSWORDS:
        refused = compose_config(PASSWORDS | {missing: ""})
        assert (refused.returncode != 0, missing in refused.stderr) == (True, True)
    assert set(services) == {"postgres", "redis", "migrate", "api", "worker", "gpu-worker"}
    assert {service["user"] for service in services.values()} == {"postgres", "redis", "quantfront"}
    assert [name for name, service in services.items() if "healthcheck" not in service] == [
        "migrate"
    ]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]


def test_the_optional_s3_service_runs_and_asks_for_its_key(tmp_path):
    files = ("docker-compose.yml", "docker-compose.s3.yml")
    assert "S3_SECRET_KEY" in compose_config(PASSWORDS, *files).stderr
    checked = compose_config(PASSWORDS | {"S3_SECRET_KEY": "third-secret"}, *files)
    services = yaml.safe_load(checked.stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]

    class FromCompose(S3):
        def command(self):
            given = [each.replace("0.0.0.0", "127.0.0.1") for each in services["s3"]["command"]]
            keys = [f"{name}={value}" for name, value in services["s3"]["environment"].items()]
            local = [each for each in super().command() if re.match(r"-dir|.*(port|Socket)", each)]
            return ["env", *keys, program("weed"), *given, *local]

        def answers(self):
            url = services["s3"]["healthcheck"]["test"][-1].replace("8333", str(self.port))
            return Server.answers(self) and httpx2.get(url, trust_env=False).is_success

    with FromCompose() as server:
        given = services["worker"]["environment"]
        names = ("QUANTFRONT_ARTIFACTS", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")
        environment = os.environ | server.environment | {name: given[name] for name in names}
        environment["QUANTFRONT_HOME"] = str(tmp_path)
        for _ in range(2):  # as at every `up`
            create = [sys.executable, *services["bucket"]["command"][1:]]
            subprocess.run(create, env=environment, check=True)
        doctor = subprocess.run([QUANTFRONT, "doctor"], env=environment, capture_output=True)
        assert b"s3://quantfront/artifacts works" in doctor.stdout
        bucket = f"{server.environment['AWS_ENDPOINT_URL']}/quantfront"
        assert httpx2.get(bucket, trust_env=False).status_code == 403


class Stack:
    """Runs a service's command and health check, with the containers' addresses replaced."""

    def __init__(self, services, exits, folder, database_url):
        self.services, self.exits, self.folder, self.port = services, exits, folder, free_port()
        self.redis = Redis()
        stock = self.redis.command
        self.redis.command = lambda: stock() + services["redis"]["command"][1:]
        exits.enter_context(self.redis)
        broker_url = services["api"]["environment"]["QUANTFRONT_BROKER_URL"]
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "QUANTFRONT_HOME": str(folder / "data"),
            "QUANTFRONT_DATABASE_URL": database_url,
            "QUANTFRONT_BROKER_URL": broker_url.replace(
                "redis:6379", f"127.0.0.1:{self.redis.port}"
            ),
            "QUANTFRONT_ALLOWED_PATHS": str(folder.parent),
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
        }

    def localize(self, words, service):
        swaps = {
            "0.0.0.0": "127.0.0.1",
            "8000": self.port,
            "/tmp/alive": self.folder / f"{service}.alive",
        }
        for old, new in swaps.items():
            words = [word.replace(old, str(new)) for word in words]
        return words

    def run(self, *command, check=True, **options):
        done = subprocess.run(
            command, env=self.environment, text=True, capture_output=True, **options
        )
        assert not (check and done.returncode), done.stderr
        return done

    def is_healthy(self, service):
        kind, *words = self.localize(self.services[service]["healthcheck"]["test"], service)
        return not self.run(
            *(words if kind == "CMD" else ["sh", "-c", *words]), check=False
        ).returncode

    def up(self, *services):
        assert not any(map(self.is_healthy, services))
        processes = []
        for service in services:
            command = self.localize(self.services[service]["command"], service)
            process = self.exits.enter_context(subprocess.Popen(command, env=self.environment))
            self.exits.callback(process.kill)
            processes.append(process)
        until(lambda: time.sleep(0.5) or all(map(self.is_healthy, services[::-1])))
        return processes


def test_two_celery_workers_take_a_real_search_to_a_promotion(
    services, postgres, pinned_model, tmp_path
):
    with ExitStack() as exits:
        stack = Stack(services, exits, tmp_path, postgres.new_database())
        stack.run(*services["migrate"]["command"])
        add = ("quantfront", "user", "add", "first", "--role", "admin", "--password-stdin")
        stack.run(*add, input="a long password\n")
        token = stack.run("quantfront", "token", "first").stdout.strip()
        processes = stack.up("api", "worker", "gpu-worker")
        address = f"http://127.0.0.1:{stack.port}"
        client = exits.enter_context(Client(address, token))
        assert [worker.versions["nvidia-modelopt"][:4] for worker in client.workers()] == [
            "0.49"
        ] * 2

        spec = {
            "model": str(pinned_model),
            "objective": "memory",
            "family": "w4a16-nvfp4",
            "benchmarks": [{"name": "python-docs", "items": 16}],
            "limit": 5,
            "calibration": {"data": "python-code", "samples": 4, "length": 64},
            "recipes": ["w4a16-nvfp4", "fp8"],
            "budget": {"candidates": 0},
        }
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
        search = ("quantfront", "search", tmp_path / "spec.yaml", "--server", address, "--json")
        assert httpx2.get(f"{address}/api/v1/searches", trust_env=False).status_code == 401
        result = json.loads(stack.run(*search, "--token", token, timeout=600).stdout)
        assert any(
            a.worker != b.worker and a.started_at < b.finished_at and b.started_at < a.finished_at
            for a, b in combinations(client.jobs(kind="quantize"), 2)
        )
        client.decide(client.candidate(result["recommended"]), "promote")
        promotion = client.promoted(str(pinned_model))
        assert (promotion.candidate.verdict, promotion.candidate.confirmed) == ("pass", True)
        assert all(Path(promotion.checkpoint_path, name).is_file() for name in promotion.files)

        # A worker that is told to stop hands its job back, and nothing is lost while Redis is down.
        stack.redis.stop()
        assert httpx2.get(f"{address}/readyz", trust_env=False).json()["broker"] is False
        rerun = client.decide(promotion.candidate, "rerun").job_ids[-1]
        stack.redis.start()
        until(lambda: client.job(rerun).state == "running")
        for worker in processes[1:]:
            worker.terminate()
        assert [worker.wait(30) for worker in processes[1:]] == [0, 0]
        assert "No worker is online" in client.job(rerun).stuck

        stack.run("quantfront", "token", "first", "--revoke", "1")
        with pytest.raises(ApiError, match="revoked"):
            client.me()
        processes[0].terminate()
        assert processes[0].wait(30) == 0
