"""Throwaway Postgres, Redis, S3 and MLflow servers on loopback."""

import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import psutil
import psycopg
import redis

from tests.support.needs import peer, unavailable
from tests.support.waiting import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    """Debian keeps Postgres's programs off the PATH."""
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or unavailable(
        f"{name} is not installed."
    )


class Server:
    user = None

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="quantfront-")), free_port()
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command(), user=self.user, cwd=self.folder, **quiet)
        until(self.answers, seconds=180)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)


class Postgres(Server):
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def prepare(self):
        if self.user:
            shutil.chown(self.folder, self.user)
        initdb = [program("initdb"), "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"]
        initdb += ["--locale", "C"]
        subprocess.run(initdb, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def command(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", "fsync=off"]
        return [program("postgres"), "-D", "data", *options]

    def url(self, database):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    def command(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return [program("redis-server"), *options]

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def client(self):
        return redis.Redis.from_url(self.url)


class S3(Server):
    """SeaweedFS, with one bucket. `environment` points boto3 at it, and at nothing else."""

    BUCKET, KEY, SECRET = "quantfront", "dummy-access-key", "dummy-secret-access-key"

    def prepare(self):
        keys = [{"accessKey": self.KEY, "secretKey": self.SECRET}]
        actions = ["Admin", "Read", "List", "Write"]
        identity = {"name": "test", "credentials": keys, "actions": actions}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = ["s3.port.grpc"]
        names += [f"{a}.port{b}" for a in ("master", "volume", "filer") for b in ("", ".grpc")]
        ports = set()
        while len(ports) < len(names):
            ports |= {free_port()} - {self.port}
        self.ports = dict(zip(names, ports, strict=True)) | {"s3.port": self.port}

    def command(self):
        options = self.ports | dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1")
        options |= {
            "dir": self.folder,
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.folder / "s3.sock",
            "filer.localSocket": self.folder / "filer.sock",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 2000,
            "volume.max": 30,
            "volume.preStopSeconds": 0,
        }
        return [program("weed"), "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }

    @functools.cached_property
    def client(self):
        return boto3.Session(self.KEY, self.SECRET, region_name="us-east-1").client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def answers(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=self.BUCKET)
            self.client.put_object(Bucket=self.BUCKET, Key="ready", Body=bytes(10_000))
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False
        return True

    def new_url(self):
        return f"s3://{self.BUCKET}/{uuid.uuid4().hex}"

    def stop(self):
        self.process.kill()  # a clean stop takes many seconds
        self.process.wait()


class Mlflow(Server):
    def command(self):
        alone = ["MLFLOW_DISABLE_TELEMETRY=true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false"]
        options = ["--host", "127.0.0.1", "--port", str(self.port), "--workers", "1"]
        stores = ["--backend-store-uri", "sqlite:///mlflow.db"]
        return ["env", *alone, peer("mlflow"), "server", *options, *stores]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def stop(self):
        for child in psutil.Process(self.process.pid).children(recursive=True):
            child.kill()
        super().stop()
