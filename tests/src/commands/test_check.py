"""--check and --bench on one device."""

import json
import subprocess
import sys

import pytest
from nodes import BUILT, COMMANDS, with_nvml

SMALL_CARD = {"GPUVEC_FAKE_MEMORY": "64M"}

each_command = pytest.mark.parametrize("command", COMMANDS)


def check(target, command, *words, env=None, **options):
    """A test run must neither take a real machine's memory nor stop at another test's process."""
    if target.name != "fake":
        words += ("--force", "--to=64M") if command == "gpu-grow" else ("--force",)
    return target.json(command, "--check", *words, env={**SMALL_CARD, **(env or {})}, **options)


def flipped_bits(report):
    return int(report["fault"]["expected"], 16) ^ int(report["fault"]["found"], 16)


@each_command
def test_a_sound_device_passes(target, command):
    report = check(target, command)
    assert (report["wrong"], report["passes"], report["device"]["kind"]) == (0, 1, target.kind)
    assert report["bytes"] > 0
    assert report["rate"] > 0


def test_growth_covers_nine_tenths_of_free_memory(fake):
    assert check(fake, "gpu-grow")["bytes"] == pytest.approx(0.9 * (64 << 20), abs=8)
    assert check(fake, "gpu-grow", "--to=max")["bytes"] > 0.97 * (64 << 20)


def test_shared_memory_is_covered_on_every_multiprocessor(gpu):
    listed = json.loads(gpu.run("gpu-shmem-add", "--list", "--json").stdout.splitlines()[0])
    report = check(gpu, "gpu-shmem-add")
    assert report["multiprocessors_reached"] == listed["multiprocessors"]
    assert report["bytes"] == listed["multiprocessors"] * listed["shared_memory"]


@each_command
@pytest.mark.parametrize(
    "pose", [{"GPUVEC_FAKE_MAPPING": "no"}, {"GPUVEC_FAKE_MANAGED": "exclusive"}]
)
def test_lesser_gpus_pass(fake, command, pose):
    assert check(fake, command, env=pose)["passes"] == 1


@each_command
def test_a_flipped_bit_is_named(fake, command):
    report = check(fake, command, status=1, env={"GPUVEC_FAKE_FLIP": "0"})
    assert flipped_bits(report).bit_count() == 1
    assert report["wrong"] >= 1
    assert report["fault"]["found"] in report["error"]
    assert ("multiprocessor" if command == "gpu-shmem-add" else "address") in report["fault"]


@each_command
def test_a_bit_flipped_by_a_real_kernel_is_found(gpu, command):
    report = check(gpu, command, status=1, env={"LD_PRELOAD": str(BUILT / "libgpuvec.so.0")})
    assert (flipped_bits(report), report["fault"]["offset"]) == (1 << 17, 4999 * 8)
    assert report["wrong"] == (16 if command == "gpu-shmem-add" else 1)


@each_command
@pytest.mark.parametrize("words", ["--check", "--bench", "--check --device=all"])
def test_what_was_not_tested_never_passes(cpu, command, words):
    done = cpu.run(
        command, "--device=auto", *words.split(), status=4, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_a_gpu_without_managed_memory_does_not_pass_its_check(fake):
    assert (
        "no managed"
        in check(fake, "gpu-managed-add", status=4, env={"GPUVEC_FAKE_MANAGED": "no"})["error"]
    )


@each_command
def test_a_gpu_in_use_is_left_alone(fake, command):
    untouched = {"GPUVEC_FAKE_LOSE": "0"}  # any kernel would make it status 4
    for job in (
        with_nvml(fake, "0:job"),
        with_nvml(fake, "0:memory"),
        {"GPUVEC_FAKE_TAKEN": "0:16M"},
    ):
        assert "--force" in check(fake, command, status=7, env=job | untouched)["error"]
        assert check(fake, command, "--force", env=job)["passes"] == 1
    assert check(fake, command, env=with_nvml(fake))["device"]["driver"] == "1.2.3"


def test_a_real_job_is_left_alone(gpu):
    job = (
        "import ctypes, sys; cuda = ctypes.CDLL('libcuda.so.1'); cuda.cuInit(0);"
        "print(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0), flush=True);"
        "sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", job], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"0\n"
        assert "--force" in gpu.json("gpu-grow", "--check", status=7)["error"]


@each_command
def test_min_rate(fake, command):
    slow = with_nvml(fake) | {"GPUVEC_FAKE_SLOW": "0:10"}
    assert check(fake, command, "--min-rate=0.000001")["status"] == 0
    assert "slower than" in check(fake, command, "--min-rate=1000", status=6, env=slow)["error"]
    assert "slower than" in check(fake, command, "--min-rate=90%", status=6, env=slow)["error"]


def test_a_share_of_an_unknown_peak_is_refused(cpu):
    assert "GB/s" in check(cpu, "gpu-grow", "--min-rate=50%", status=2)["error"]


def test_duration_repeats(cpu):
    report = cpu.json("gpu-grow", "--check", "--to=64K", "--duration=1")
    assert report["seconds"] >= 1
    assert report["passes"] > 1


@pytest.mark.parametrize(
    ("command", "methods"),
    [
        ("gpu-grow", ["allocate and copy", "map in place"]),
        ("gpu-managed-add", ["page faults", "prefetch", "host-resident", "pinned"]),
        (
            "gpu-shmem-add",
            [
                "100 blocks of 2",
                "blocks of 128 staged",
                "vectors, direct",
                "vectors, staged",
                "A + B', no tiles",
                "A + B', tiles",
            ],
        ),
    ],
)
def test_bench_has_a_row_for_each_method(target, command, methods):
    rows = target.json(command, "--bench", env=SMALL_CARD)["rows"]
    assert [row["method"] for row in rows] == methods * max(len(rows) // len(methods), 1)
    assert all(row["wrong"] == 0 and row["rate"] > 0 for row in rows)


@each_command
def test_bench_shows_wrong_values_beside_a_bar(fake, command):
    table = fake.run(
        command, "--bench", status=1, env=SMALL_CARD | {"GPUVEC_FAKE_FLIP": "0"}
    ).stdout
    rows = [line.split() for line in table.splitlines()[2:]]
    assert len(rows) >= 2
    assert all(set(row[-1]) == {"#"} and int(row[-2]) > 0 for row in rows)
