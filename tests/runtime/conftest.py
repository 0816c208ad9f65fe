import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
"""


def _until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def until():
    return _until


@pytest.fixture(scope="session")
def free_port():
    return _free_port


@pytest.fixture(scope="session")
def env():
    """For child processes: one thread, on loopback, and outside any job that the tests themselves run in."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH", "SQUEUE"))}
    threads = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return kept | threads | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""}


class Cluster:
    def __init__(self, env):
        self.env = env

    def __call__(self, *command, **variables):
        done = subprocess.run(
            list(map(str, command)), env=self.env | variables, cwd=ROOT, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def job(self, job):
        """The fields of `scontrol show job`."""
        fields = (word.partition("=") for word in self("scontrol", "show", "job", job).split())
        return {name: value for name, _, value in fields}

    def wait(self, job, state):
        _until(lambda: self.job(job)["JobState"] == state, f"job {job} to be {state}")

    def restart(self, job):
        """Spare a requeued job its two minutes' wait. The node refuses it within a second of its last start's end."""
        time.sleep(1.1)
        self("scontrol", "update", f"JobId={job}", "StartTime=now")

    def clear(self):
        self("scancel", "--user=root")
        _until(lambda: not self("squeue", "--noheader"), "the queue to empty")


@pytest.fixture(scope="session")
def cluster(env):
    """A one-node SLURM with its own key, ports and folder, which no other cluster can be mistaken for."""
    env = env | {"PATH": f"{env['PATH']}:/usr/sbin"}
    missing = [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(name, path=env["PATH"])]
    if missing:
        pytest.skip(f"SLURM is not installed (no {', '.join(missing)}); see docs/clusters.md")
    if os.geteuid():
        pytest.skip(f"slurmd must run as root, not {getpass.getuser()}")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))  # short, for the sockets
        folder.chmod(0o755)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        host, conf, key = socket.gethostname().partition(".")[0], folder / "slurm.conf", folder / "munge.key"
        conf.write_text(SLURM_CONF.format(host=host, folder=folder, ports=[_free_port(), _free_port()]))
        key.touch(0o600)
        key.write_bytes(os.urandom(64))
        slurm, log = Cluster(env | {"SLURM_CONF": str(conf)}), stack.enter_context((folder / "log").open("w"))
        daemons = []

        def start(*command):
            daemons.append(stack.enter_context(subprocess.Popen(command, env=slurm.env, stdout=log, stderr=log)))
            stack.callback(daemons[-1].terminate)

        def alive():
            if any(daemon.poll() is not None for daemon in daemons):
                pytest.skip(f"SLURM cannot start here: {(folder / 'log').read_text()[-300:]}")
            return True

        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed"))
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        _until(lambda: alive() and (folder / "munge.socket").exists(), "munge")
        start("slurmctld", "-D")
        start("slurmd", "-D")
        ask = ["sinfo", "--noheader", "--partition=main", "--format=%t"]
        _until(
            lambda: alive() and subprocess.run(ask, env=slurm.env, capture_output=True).stdout.strip() == b"idle",
            "the node",
        )
        stack.callback(slurm.clear)
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.clear()
