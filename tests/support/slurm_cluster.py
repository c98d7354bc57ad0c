"""A throwaway one-node Slurm on loopback, with a munge and a configuration of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.needs import unavailable
from tests.support.servers import free_port
from tests.support.waiting import until

# The node claims more than the machine has, so that several allocations can run side by side.
CPUS = 4
_CONFIG = """\
ClusterName=quantfront
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MessageTimeout=5
ReturnToService=2
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=64000 Gres=gpu:h100:2
PartitionName=main Nodes=node Default=YES MaxTime=60 PriorityTier=1
PartitionName=urgent Nodes=node MaxTime=60 PriorityTier=2
"""


class SlurmCluster:
    def __init__(self, folder):
        self.folder, self.config = folder, folder / "slurm.conf"
        self.environment = os.environ | {"SLURM_CONF": str(self.config)}

    def run(self, *command):
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def queue(self):
        """The ids of the jobs that have not ended."""
        return self.run("squeue", "--noheader", "--format=%i").split()

    def occupy(self, *options):
        """Submit somebody else's job, which takes the whole node."""
        own = ["--parsable", f"--cpus-per-task={CPUS}", "--output=/dev/null", "--wrap=sleep 600"]
        return self.run("sbatch", *own, *options)

    def clear(self):
        if jobs := self.queue():
            self.run("scancel", *jobs)
        until(lambda: not self.queue())

    @contextmanager
    def daemon(self, name, *options):
        with (self.folder / f"{name}.log").open("w") as log:
            output = {"stdout": log, "stderr": log, "cwd": self.folder}
            process = subprocess.Popen([_program(name), *options], env=self.environment, **output)
        try:
            yield
        finally:
            process.terminate()
            process.wait(60)


def _program(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed.")


@contextmanager
def slurm_cluster():
    if os.geteuid() != 0:
        unavailable("Only root can run slurmd.")
    with tempfile.TemporaryDirectory(prefix="quantfront-") as name, ExitStack() as running:
        cluster = SlurmCluster(folder := Path(name))
        folder.chmod(0o755)  # munged wants its socket's folder to be open to all
        (key := folder / "munge.key").write_bytes(os.urandom(128))
        key.chmod(0o600)
        ports = {"controller_port": free_port(), "node_port": free_port()}
        host = socket.gethostname().partition(".")[0]
        cluster.config.write_text(_CONFIG.format(host=host, folder=folder, cpus=CPUS, **ports))
        # Slurm schedules two GPUs, which are only empty files.
        for index in range(2):
            (folder / f"gpu{index}").touch()
        (folder / "gres.conf").write_text(f"Name=gpu Type=h100 File={folder}/gpu[0-1]\n")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = ["--foreground", f"--socket={folder}/munge.socket", *files]
        running.enter_context(cluster.daemon("munged", *munge))
        until((folder / "munge.socket").exists)
        running.enter_context(cluster.daemon("slurmctld", "-D"))
        running.enter_context(cluster.daemon("slurmd", "-D", "-N", "node"))
        until(lambda: cluster.run("sinfo", "--noheader", "-p", "main", "--format=%T") == "idle")
        running.callback(cluster.clear)
        yield cluster
