"""The health check for Slurm, started as slurmd does: with only the node's name to go by."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from nodes import NODE, uuid_of, with_nvml

SCRIPT = Path(os.environ["GPUVEC_SRCDIR"], "examples/slurm-health-check.sh")

# Logs each call, and answers from the files beside it.
SCONTROL = """
echo "$*" >>calls
[ ! -e "refuse-$1" ] || { echo "scontrol: no $1" >&2; exit 1; }
[ "$1" != show ] || { cat record; [ ! -e next-record ] || mv next-record record; }
"""

RECORD = """NodeName=n1 Arch=x86_64 CoresPerSocket=32
   AvailableFeatures=(null)
   Gres={gres}
   GresDrain=N/A
   State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
   CfgTRES=cpu=64,mem=500G,billing=64,gres/gpu=3
{more}
"""


class Node:
    def __init__(self, target, folder):
        self.target, self.folder = target, folder
        self.script = shutil.copy(SCRIPT, folder)
        self.mock("scontrol", SCONTROL)
        self.mock("logger", 'echo "$*" >>log')
        self.describe()

    def mock(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\ncd {shlex.quote(str(self.folder))}\n{text}\n")
        (self.folder / name).chmod(0o755)

    def describe(self, gres="gpu:h100:3(S:0-1)", state="IDLE", more="", file="record"):
        (self.folder / file).write_text(RECORD.format(gres=gres, state=state, more=more))

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def verbs(self):
        return [call.split()[0] for call in self.lines("calls")]

    def check(self, status=0, **variables):
        """Returns the reason for which the node was drained, if it was."""
        settings = NODE | {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": self.target.environment.get("LD_LIBRARY_PATH", ""),
            "TMPDIR": str(self.folder),
            "MIN_RATE": "0.000001",  # The fake driver is far below any real rate.
            "TIMEOUT": "200",
        }
        (self.folder / "slurm-health-check.conf").write_text(
            "".join(f"export {k}={shlex.quote(v)}\n" for k, v in (settings | variables).items())
        )
        done = subprocess.run(
            [self.script],
            env={"SLURMD_NODENAME": "n1"},
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert (done.returncode, done.stdout + done.stderr) == (status, ""), self.lines("log")
        assert not list(self.folder.glob("tmp.*"))
        drains = [call for call in self.lines("calls") if call.startswith("update")]
        assert len(drains) <= 1
        return drains[0].split("update NodeName=n1 State=DRAIN Reason=")[1] if drains else None


@pytest.fixture
def node(fake, tmp_path):
    return Node(fake, tmp_path)


def test_a_sound_node_stays_in_service(node):
    assert node.check(**with_nvml(node.target)) is None
    assert node.lines("log") == []


def test_a_real_node_stays_in_service(gpu, tmp_path):
    node = Node(gpu, tmp_path)
    assert node.check(EXPECTED_GPUS="any", MIN_RATE="25%", TIMEOUT="40") is None
    assert node.lines("log") == []
    assert node.verbs() == ["show", "create", "delete"]


def test_no_job_can_start_during_the_checks(node):
    for command in "gpu-grow", "gpu-managed-add", "gpu-shmem-add":
        node.mock(command, f'[ "$1" != --check ] || echo {command} >>calls')
    node.check()
    assert node.lines("calls")[1:] == [
        "create reservation ReservationName=gpuvec-n1 Nodes=n1 Users=root StartTime=now Duration=2",
        "gpu-grow",
        "gpu-managed-add",
        "gpu-shmem-add",
        "delete ReservationName=gpuvec-n1",
    ]


def test_a_node_that_cannot_be_reserved_only_has_its_gpus_counted(node):
    (node.folder / "refuse-create").touch()
    assert node.check(GPUVEC_FAKE_FLIP="1") is None
    assert "no create" in node.lines("log")[0]
    assert node.check(1, GPUVEC_FAKE_GPUS="2") == "gpu-grow: expected 3 GPUs and found 2"
    assert "delete" not in node.verbs()


def test_a_fault_drains_the_node_before_it_is_released(node):
    reason = node.check(1, GPUVEC_FAKE_FLIP="1")
    assert reason.startswith(f"gpu-grow: GPU 1 ({uuid_of(1)} at 0000:")
    assert "wrong word" in reason
    assert '"' not in reason
    assert node.verbs()[-2:] == ["update", "delete"]


@pytest.mark.parametrize("state", ["DOWN", "DOWN*", "DOWN+NOT_RESPONDING"])
def test_a_node_that_may_return_to_service_is_checked_first(node, state):
    node.describe(state=state, more="   Reason=Not responding [slurm@2026-01-01T00:00:00]")
    assert node.check() is None
    reason = node.check(1, GPUVEC_FAKE_FLIP="1")
    assert reason.startswith("gpu-grow: GPU 1 ")
    assert "; before that: Not responding" in reason
    assert "create" not in node.verbs()


def test_a_busy_gpu_hides_no_fault_of_another(node):
    busy = with_nvml(node.target, "0:job 1:narrow")
    assert node.check(**busy) is None
    reason = node.check(1, GPUVEC_FAKE_FLIP="2:gv_shared_check", **busy)
    assert reason.startswith("gpu-shmem-add: GPU 2 ")


def test_the_gravest_fault_is_the_reason(node):
    reason = node.check(1, GPUVEC_FAKE_LOSE="0", **with_nvml(node.target, "2:failed"))
    assert "GPU 2 " in reason
    assert reason.endswith("a faulty row of its memory")


def test_a_slow_gpu_drains_the_node(node):
    assert "slower than" in node.check(1, MIN_RATE="1e9")


def test_a_rate_that_cannot_be_judged_is_no_fault_and_hides_none(node):
    """Without NVML, the peak of the link is unknown."""
    assert node.check(MIN_RATE="0.000001%") is None
    assert any("peak rate" in line for line in node.lines("log"))
    node.mock("gpu-grow", "")
    reason = node.check(1, MIN_RATE="0.000001%", GPUVEC_FAKE_FLIP="1")
    assert reason.startswith("gpu-managed-add: GPU 1 ")


def test_a_hung_gpu_drains_the_node(node):
    assert "--timeout" in node.check(1, TIMEOUT="1", GPUVEC_FAKE_HANG="1")


def test_a_process_that_outlives_its_command_does_not_hold_up_the_script(node):
    os.mkfifo(node.folder / "stuck")
    keep_stuck = os.open(node.folder / "stuck", os.O_RDWR)
    node.mock("gpu-managed-add", "exec 3<stuck; cat <&3 & echo hung >&2; exit 6")
    try:
        assert node.check(1) == "gpu-managed-add: hung"
    finally:
        os.close(keep_stuck)


@pytest.mark.parametrize(
    ("gres", "variables", "expected"),
    [
        ("gpu:4", {}, 4),
        ("gpu:h100:4(S:0,1),gpu:a100:2(S:1),mps:600,shard:gpu:8", {}, 6),
        ("gpu", {}, 1),
        ("gpu:3", {"EXPECTED_GPUS": "5"}, 5),
    ],
)
def test_the_gpus_are_counted_against_slurms_record(node, gres, variables, expected):
    node.describe(gres)
    assert node.check(1, **variables) == f"gpu-grow: expected {expected} GPUs and found 3"


def test_mig_instances_are_not_counted(node):
    node.describe("gpu:1g.10gb:7(S:0)")
    assert node.check(GPUVEC_FAKE_GPUS="1") is None
    assert node.check(1, GPUVEC_FAKE_GPUS="1", GPUVEC_FAKE_FLIP="0")


def test_a_node_without_gpus_is_left_alone(node):
    node.describe("(null)")
    node.check(GPUVEC_FAKE_GPUS="0")
    assert node.verbs() == ["show"]


@pytest.mark.parametrize(
    ("state", "more"),
    [("IDLE+DRAIN", "   Reason=new fans [root@2026-01-05T10:00:00]"), ("DOWN", "")],
)
def test_an_administrators_reason_is_kept(node, state, more):
    node.describe(state=state, more=more, file="next-record")
    assert node.check(1, GPUVEC_FAKE_FLIP="1") is None
    assert "wrong word" in node.lines("log")[-1]
    calls = node.verbs()
    node.check(GPUVEC_FAKE_FLIP="1")
    assert node.verbs() == [*calls, "show"]


@pytest.mark.parametrize(
    "settings", [{"MIN_RATE": "fast"}, {"TIMEOUT": "0"}, {"EXPECTED_GPUS": "x"}]
)
def test_a_bad_setting_is_logged_and_drains_nothing(node, settings):
    assert node.check(2, **settings) is None
    assert len(node.lines("log")) == 1


def test_a_broken_installation_drains_nothing(node):
    node.mock("gpu-managed-add", "exit 127")
    assert node.check(2) is None
    assert node.verbs()[-1] == "delete"
    (node.folder / "refuse-show").touch()
    assert node.check(2) is None
    assert "no show" in node.lines("log")[-1]
