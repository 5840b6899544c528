"""Several GPUs, which the fake driver provides, and the launchers that administrators use."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

NODE = {"GPUVEC_FAKE_GPUS": "3", "GPUVEC_FAKE_MEMORY": "32M"}


def reports(fake, *words, status=0, command="gpu-grow", **variables):
    done = fake.run(command, "--device=all", "--json", *words, status=status, env=NODE | variables)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    return sorted(lines, key=lambda line: line["device"].get("index", -1))


def statuses(lines):
    return [line["status"] for line in lines]


@pytest.mark.parametrize("command", ["gpu-grow", "gpu-managed-add", "gpu-shmem-add"])
def test_each_gpu_has_a_report(fake, command):
    lines = reports(fake, "--check", "--expect-gpus=3", command=command)
    assert statuses(lines) == [0, 0, 0]
    assert len({line["device"]["uuid"] for line in lines}) == 3
    assert len({line["device"]["pci"] for line in lines}) == 3


def test_real_gpus_have_a_report_each(gpu):
    listed = gpu.run("gpu-grow", "--list", "--json").stdout.splitlines()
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


def test_a_missing_gpu_fails_and_the_rest_are_still_checked(fake):
    lines = reports(fake, "--check", "--expect-gpus=4", status=4)
    assert statuses(lines) == [4, 0, 0, 0]
    assert lines[0]["error"] == "expected 4 GPUs and found 3"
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
    done = cpu.run("gpu-grow", "--list", env={"CUDA_VISIBLE_DEVICES": ""})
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


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"GPUVEC_FAKE_FLIP": "1"}, "GPU 1: "),
        ({"EXPECTED_GPUS": "4"}, "expected 4 GPUs"),
        ({"GPUVEC_FAKE_GPUS": "1", "EXPECTED_GPUS": "1", "GPUVEC_FAKE_TAKEN": "0:16M"}, None),
    ],
)
def test_slurm_script_drains_only_a_bad_node(fake, tmp_path, variables, reason):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text('#!/bin/sh\necho "$@"\n')
    scontrol.chmod(0o755)
    # The fake driver is far below any real rate, so this copy asks for none.
    script = Path(os.environ["GPUVEC_SRCDIR"], "examples/slurm-health-check.sh").read_text()
    node = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "SLURMD_NODENAME": "n1",
        "EXPECTED_GPUS": "3",
    }
    done = subprocess.run(
        ["sh", "-c", script.replace("--min-rate 25%", "")],
        env=fake.environment | NODE | node | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == (1 if reason else 0)
    if reason:
        assert done.stdout.startswith("update NodeName=n1 State=DRAIN Reason=gpu-grow: " + reason)
    else:
        assert done.stdout == ""
