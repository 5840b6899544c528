"""The three classic exercises, and the flags and statuses that all commands share."""

import json
import socket
import subprocess

import pytest

PRINTED = {
    "gpu-grow": "Success\n",
    "gpu-managed-add": "654320 is 654320   654321   1308641\n",
    "gpu-shmem-add": "".join(f"Result[{i}] = {3 * i}.000000\n" for i in range(256)),
}
each_command = pytest.mark.parametrize("command", PRINTED)


@each_command
def test_prints_exactly_its_lines(target, command):
    done = target.run(command)
    assert (done.stdout, done.stderr) == (PRINTED[command], "")


@each_command
@pytest.mark.parametrize("launch", ["--blocks=100 --threads=2", "--threads=128"])
def test_classic_launches_print_the_same(target, command, launch):
    assert target.run(command, *launch.split()).stdout == PRINTED[command]


def test_capacity_grows_by_half(target):
    report = target.json("gpu-grow")
    assert (report["count"], report["size"], report["capacity"]) == (65536, 73984, 98304)
    assert report["device"]["kind"] == target.kind
    assert (report["command"], report["status"], report["wrong"]) == ("gpu-grow", 0, 0)
    assert report["host"] == socket.gethostname()
    assert report["seconds"] > 0
    assert "error" not in report


def test_count_sets_the_size(target):
    assert target.run("gpu-managed-add", "--count=1").stdout == "0 is 0   1   1\n"
    lines = target.run("gpu-shmem-add", "--count=1001", "--threads=128").stdout.splitlines()
    assert (len(lines), lines[-1]) == (1001, "Result[1000] = 3000.000000")
    assert target.json("gpu-grow", "--count=1.5K")["capacity"] == 2304


@each_command
@pytest.mark.parametrize(
    "pose",
    [
        {"GPUVEC_FAKE_MAPPING": "no"},
        {"GPUVEC_FAKE_MAPPING": "refused"},
        {"GPUVEC_FAKE_MANAGED": "exclusive"},
        {"GPUVEC_FAKE_ADDRESSES": "16M"},
    ],
)
def test_lesser_gpus_print_the_same(fake, command, pose):
    assert fake.run(command, env=pose).stdout == PRINTED[command]


@each_command
def test_auto_says_in_one_line_why_it_took_the_cpu(cpu, command):
    done = cpu.run(command, "--device=auto", "--json", env={"CUDA_VISIBLE_DEVICES": ""})
    assert json.loads(done.stdout)["device"]["kind"] == "cpu"
    assert done.stderr.startswith(f"{command}: running on the CPU: ")
    assert done.stderr.count("\n") == 1


def test_auto_takes_the_first_gpu_and_a_uuid_its_own(fake):
    two = {"GPUVEC_FAKE_GPUS": "2"}
    assert fake.json("gpu-grow", "--device=auto", env=two)["device"]["index"] == 0
    uuid = fake.json("gpu-grow", "--device=1", env=two)["device"]["uuid"]
    assert fake.json("gpu-grow", "--device", uuid, env=two)["device"]["index"] == 1
    assert "no visible GPU has" in fake.run("gpu-grow", "--device", uuid, status=4).stderr


@each_command
def test_a_named_gpu_is_never_replaced_by_the_cpu(cpu, command):
    done = cpu.run(command, "--device=99", "--json", status=4)
    report = json.loads(done.stdout)
    assert report["status"] == 4
    assert done.stderr == f"{command}: {report['error']}\n"


@each_command
def test_wrong_data_is_status_1(fake, command):
    flip = {"GPUVEC_FAKE_FLIP": "0"}
    done = fake.run(command, status=1, env=flip)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert fake.json(command, status=1, env=flip)["wrong"] == 1


@each_command
def test_a_lost_context_is_status_4(fake, command):
    assert "ILLEGAL_ADDRESS" in fake.run(command, status=4, env={"GPUVEC_FAKE_LOSE": "0"}).stderr


@each_command
def test_too_much_is_status_5(fake, cpu, command):
    assert "out of memory" in fake.run(command, "--count=1G", status=5).stderr
    assert "out of memory" in cpu.run(command, "--count=1P", status=5).stderr


@each_command
@pytest.mark.parametrize(
    "words",
    [
        "--nonsense",
        "--count=0",
        "--count=-1",
        "--count=1.5",
        "--count=99999999999999999999",
        "--threads=1025",
        "--blocks=x",
        "--device=gpu",
        "--device=",
        "--count=5 a b",
        "--check --bench",
        "--force",
        "--min-rate=5",
        "--check --min-rate=101%",
        "--timeout=0",
        "--check --duration=5 --timeout=5",
        "--device=all a b",
        "--check a b",
    ],
)
def test_bad_usage_is_one_line_and_status_2(cpu, command, words):
    done = cpu.run(command, *words.split(), status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert done.stderr.startswith(f"{command}: ")


@each_command
def test_help_version_quiet_and_verbose(cpu, command):
    assert cpu.run(command, "--help").stdout.startswith(f"Usage: {command} ")
    version = cpu.run(command, "--version").stdout
    assert version.startswith(f"{command} (gpuvec) ")
    assert "Kernels: CUDA " in version or "built without CUDA" in version
    assert cpu.run(command, "--quiet").stdout == ""
    verbose = cpu.run(command, "--verbose")
    assert verbose.stdout == PRINTED[command]
    assert "using CPU" in verbose.stderr


@each_command
@pytest.mark.parametrize("flag", ["--verbose", "--help", "--json", "--timeout=60"])
def test_a_failed_write_is_status_3(cpu, command, flag):
    with open("/dev/full", "w") as full:
        done = cpu.run(command, flag, status=3, stdout=full, stderr=subprocess.PIPE)
    assert "cannot write to standard output: No space" in done.stderr
