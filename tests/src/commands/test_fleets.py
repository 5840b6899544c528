"""Several GPUs, which the fake driver provides, and the launchers that administrators use."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from nodes import COMMANDS, NODE, uuid_of


def reports(fake, *words, status=0, command="gpu-grow", device="all", **variables):
    fake.flags = ["--device", device] if device else []
    done = fake.run(command, "--json", *words, status=status, env=NODE | variables)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    return sorted(lines, key=lambda line: line["device"].get("index", -1))


def indices(lines):
    return [line["device"].get("index", line["device"]["kind"]) for line in lines]


def statuses(lines):
    return [line["status"] for line in lines]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_gpu_has_a_report(fake, command):
    lines = reports(fake, "--check", "--expect-gpus=3", command=command)
    assert statuses(lines) == [0, 0, 0]
    assert len({line["device"]["uuid"] for line in lines}) == 3
    assert len({line["device"]["pci"] for line in lines}) == 3


@pytest.mark.parametrize("words", [[], ["--expect-gpus=3"]])
def test_a_check_takes_every_gpu_unless_told_otherwise(fake, words):
    bad = {"GPUVEC_FAKE_FLIP": "2"}
    assert statuses(reports(fake, "--check", *words, device=None, status=1, **bad)) == [0, 0, 1]
    assert indices(reports(fake, "--check", *words, device="auto", **bad)) == [0]
    assert indices(reports(fake, *words, device=None)) == [0]


@pytest.mark.parametrize("words", [[], ["--check", "--to=1M"], ["--list"]])
def test_a_list_names_each_device_once(fake, words):
    assert indices(reports(fake, *words, device="2,0")) == [0, 2]
    assert indices(reports(fake, *words, device=f"1,cpu,{uuid_of(1)},GPU-a2,01")) == ["cpu", 1, 2]


@pytest.mark.parametrize("mode", ["--check", "--list"])
@pytest.mark.parametrize("missing", ["7", "GPU-ff", "GPU-a"])
def test_a_name_without_a_gpu_fails_and_hides_no_other(fake, mode, missing):
    lines = reports(fake, mode, device=f"1,{missing}", status=4)
    assert (statuses(lines), indices(lines)) == ([4, 0], ["gpu", 1])


@pytest.mark.parametrize(
    "device", ["0,", ",0", "0,,1", "0,all", "auto,1", "0, 1", "0," * 256 + "0"]
)
def test_a_bad_list_is_bad_usage(cpu, device):
    assert "--device takes" in cpu.run("gpu-grow", "--device", device, status=2).stderr


def test_list_obeys_device(fake):
    for device, listed in (None, ["cpu", 0, 1, 2]), ("1", [1]), ("cpu", ["cpu"]), ("auto", [0]):
        assert indices(reports(fake, "--list", device=device)) == listed


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"GPUVEC_FAKE_FLIP": "2"}, 1),
        ({"GPUVEC_FAKE_LOSE": "2"}, 4),
        ({"GPUVEC_FAKE_TAKEN": "2:16M"}, 7),
    ],
)
def test_a_failure_names_the_card_for_good(fake, fault, status):
    pci = reports(fake, "--list", device="2")[0]["device"]["pci"]
    shifted = NODE | fault | {"CUDA_VISIBLE_DEVICES": "2"}
    error = fake.run("gpu-grow", "--check", "--device=0", status=status, env=shifted).stderr
    assert error.startswith("gpu-grow: GPU 0: ")
    assert error.endswith(f" ({uuid_of(2)} at {pci})\n")


def test_real_gpus_have_a_report_each(gpu):
    listed = gpu.run("gpu-grow", "--list", "--json", "--device=all").stdout.splitlines()
    done = gpu.run("gpu-grow", "--device=all", "--timeout=200", f"--expect-gpus={len(listed) - 1}")
    assert done.stdout.count("):\nSuccess\n") == len(listed) - 1


def test_one_bad_card_hides_no_other_and_the_gravest_status_wins(fake):
    flip, lose, busy = (
        {"GPUVEC_FAKE_FLIP": "2"},
        {"GPUVEC_FAKE_LOSE": "1"},
        {"GPUVEC_FAKE_TAKEN": "0:16M"},
    )
    assert statuses(reports(fake, "--check", status=1, **flip, **lose, **busy)) == [7, 4, 1]
    assert statuses(reports(fake, "--check", status=4, **lose, **busy)) == [7, 4, 0]
    assert statuses(reports(fake, "--check", "--min-rate=1e9", status=6, **busy)) == [7, 6, 6]
    assert statuses(reports(fake, "--check", "--to=1G", status=5, **busy)) == [7, 5, 5]
    assert statuses(reports(fake, "--check", status=7, **busy)) == [7, 0, 0]


def test_timeout_ends_a_call_that_never_returns(fake):
    hung = reports(fake, "--timeout=5", status=6, GPUVEC_FAKE_HANG="1")
    assert statuses(hung) == [0, 6, 0]
    assert "--timeout" in hung[1]["error"]
    assert hung[1]["device"]["uuid"].startswith("GPU-")
    alone = fake.run("gpu-shmem-add", "--timeout=0.3", status=6, env={"GPUVEC_FAKE_HANG": "0"})
    assert (alone.stdout, alone.stderr.count("\n")) == ("", 1)


def test_a_crash_that_is_seen_only_after_the_deadline_still_fails(fake):
    """The supervisor sleeps through both. It is started directly, to be the child's parent."""
    build = Path(os.environ["GPUVEC_BUILDDIR"])
    libraries = f"{build}/lib/.libs:{fake.environment['LD_LIBRARY_PATH']}"
    with subprocess.Popen(
        [build / "src/.libs/gpu-grow", "--device=0", "--timeout=2", "--verbose"],
        env=fake.environment | {"LD_LIBRARY_PATH": libraries, "GPUVEC_FAKE_HANG": "0"},
        stderr=subprocess.PIPE,
        text=True,
    ) as supervisor:
        supervisor.stderr.readline()
        supervisor.send_signal(signal.SIGSTOP)
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{supervisor.pid}\n" in status.read_text(errors="replace"):
                    os.kill(int(status.parent.name), signal.SIGKILL)
        time.sleep(2)
        supervisor.send_signal(signal.SIGCONT)
        # It is 6 only on a machine so slow that the deadline came first.
        assert supervisor.wait(timeout=60) in (4, 6)


def test_a_missing_gpu_fails_and_the_rest_are_still_checked(fake):
    lines = reports(fake, "--check", "--expect-gpus=4", status=4)
    assert statuses(lines) == [4, 0, 0, 0]
    assert lines[0]["error"] == "expected 4 GPUs and found 3"
    fake.flags = []
    assert fake.run("gpu-grow", "--expect-gpus=2", status=4).stdout == ""
    assert fake.run("gpu-grow", "--expect-gpus=1").stdout == "Success\n"


def test_list_honours_visible_devices(fake):
    cpu, *gpus = reports(fake, "--list")
    assert (cpu["device"]["kind"], [gpu["memory"] for gpu in gpus]) == ("cpu", [32 << 20] * 3)
    assert gpus[0]["supports"] == {"mapping": True, "managed": True, "concurrent_managed": True}
    visible = reports(fake, "--check", CUDA_VISIBLE_DEVICES="2,0")
    assert [line["device"]["uuid"] for line in visible] == [
        gpus[2]["device"]["uuid"],
        gpus[0]["device"]["uuid"],
    ]


def test_list_without_a_gpu_shows_the_cpu(cpu):
    done = cpu.run("gpu-grow", "--list", "--device=all", env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.stdout.startswith("CPU: ")
    assert done.stderr.startswith("gpu-grow: no GPU: ")


def test_mpirun_gives_whole_lines(fake):
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is not installed")
    open_mpi = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_plm_rsh_agent": "false",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    # mpirun loads libcuda itself if it finds one, so only the ranks get the fake.
    rank = ["env", f"LD_LIBRARY_PATH={fake.environment['LD_LIBRARY_PATH']}", "gpu-grow", "--check"]
    done = subprocess.run(
        ["mpirun", "-n", "4", *rank, "--json", "--device=all"],
        env=os.environ | NODE | open_mpi,
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert statuses(map(json.loads, done.stdout.splitlines())) == [0] * 12
