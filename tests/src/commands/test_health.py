"""What --check learns from the driver's management library."""

import json
import shutil
import subprocess

import pytest
from nodes import COMMANDS, uuid_of, with_nvml

CLEAN = {"correctable": 0, "uncorrectable": 0}
UNKNOWN = {"correctable": None, "uncorrectable": None}


def run(fake, traits, *words, command="gpu-grow", status=0, **variables):
    env = {"GPUVEC_FAKE_MEMORY": "32M"} | with_nvml(fake, traits) | variables
    return fake.run(command, "--check", *words, status=status, env=env)


def check(fake, traits, *words, **options):
    """Returns the report, and the lines on standard error."""
    done = run(fake, traits, "--json", *words, **options)
    return json.loads(done.stdout), done.stderr.splitlines()


def rise(report, kind):
    return report["ecc_after"][kind] - report["ecc_before"][kind]


def test_a_sound_card_has_its_counts_reported(fake):
    report, notes = check(fake, "")
    assert (report["ecc_before"], report["ecc_after"], notes) == (CLEAN, CLEAN, [])
    assert (report["remap_pending"], report["remap_failed"]) == (False, False)
    assert (report["link_width"], report["max_link_width"]) == (16, 16)
    assert run(fake, "").stdout.endswith("; new ECC errors: 0, link x16\n")


def test_what_a_card_does_not_count_is_not_called_clean(fake):
    report, notes = check(fake, "0:plain")
    assert (report["ecc_before"], report["ecc_after"], notes) == (UNKNOWN, UNKNOWN, [])
    assert (report["remap_pending"], report["remap_failed"]) == (None, None)
    assert run(fake, "0:plain").stdout.endswith("; no ECC counts, link x16\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_new_uncorrectable_error_fails(fake, command):
    report, errors = check(fake, "0:uncorrectable", command=command, status=1)
    assert (rise(report, "uncorrectable"), report["wrong"]) == (1, 0)
    assert "1 uncorrectable ECC error during" in errors[-1]


def test_the_counts_for_life_serve_where_there_are_no_others(fake):
    assert rise(check(fake, "0:lifetime 0:uncorrectable", status=1)[0], "uncorrectable") == 1


def test_a_failed_remap_fails(fake):
    assert check(fake, "0:failed", status=1)[0]["remap_failed"] is True
    done = run(fake, "0:failed", status=1)
    assert done.stdout == ""
    assert "failed to remap" in done.stderr


def test_failing_memory_outweighs_lesser_failures(fake):
    assert "remap" in check(fake, "0:failed", "--min-rate=1e9", status=1)[0]["error"]
    assert "remap" in check(fake, "0:failed 0:job", status=1)[0]["error"]
    report, errors = check(fake, "0:uncorrectable", status=1, GPUVEC_FAKE_LOSE="0")
    assert "uncorrectable" in report["error"]
    assert "CUDA_ERROR" in errors[-2]
    assert "wrong word" in check(fake, "0:failed", status=1, GPUVEC_FAKE_FLIP="0")[0]["error"]


@pytest.mark.parametrize(
    ("trait", "words", "key", "value"),
    [
        ("correctable", "corrected 1 error", "ecc_after", CLEAN | {"correctable": 2}),
        ("scarred", "5 uncorrectable ECC errors before", "ecc_after", CLEAN | {"uncorrectable": 5}),
        ("pending", "next reset", "remap_pending", True),
        ("narrow", "8 of its link's 16 lanes", "link_width", 8),
    ],
)
def test_the_rest_are_notes(fake, trait, words, key, value):
    report, (note,) = check(fake, f"0:{trait}")
    assert words in note
    assert report[key] == value
    assert check(fake, f"0:{trait}", "--quiet")[1] == []


def test_a_mig_instance_has_its_own_name_and_users_and_the_health_of_its_card(fake):
    name = uuid_of(0, "MIG")
    report, _ = check(fake, "0:mig", "--device", name)
    assert (report["device"]["uuid"], report["link_width"]) == (name, 16)
    assert (report["ecc_after"], report["remap_failed"]) == (CLEAN, None)
    assert name in run(fake, "0:mig 0:job", status=7).stderr
    assert name in run(fake, "0:mig 0:uncorrectable", status=1).stderr
    assert name in fake.run("gpu-grow", "--list", env=with_nvml(fake, "0:mig")).stdout


def test_memory_that_linux_manages_does_not_make_a_gpu_busy(fake):
    assert check(fake, "0:numa 0:memory", GPUVEC_FAKE_TAKEN="0:16M")[0]["passes"] == 1
    assert "--force" in check(fake, "0:numa 0:job", status=7)[0]["error"]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_longest_report_fits_a_line_of_slurms(fake, command):
    done = run(fake, "", "--json", command=command, status=1, GPUVEC_FAKE_FLIP="0")
    assert len(done.stdout) - len(json.loads(done.stdout)["host"]) + 64 < 1024


def test_a_real_card_is_reported_as_nvidia_smi_has_it(gpu):
    if not shutil.which("nvidia-smi"):
        pytest.skip("nvidia-smi is not installed")
    report = gpu.json("gpu-grow", "--check", "--force", "--to=64M")
    if report["device"]["uuid"].startswith("MIG-"):
        pytest.skip("nvidia-smi takes no MIG instance for this")
    fields = "driver_version,pcie.link.width.max,ecc.errors.uncorrected.volatile.total"
    answer = subprocess.check_output(
        ["nvidia-smi", "-i", report["device"]["uuid"], f"--query-gpu={fields}", "--format=csv"],
        text=True,
    )
    ours = (
        report["device"]["driver"],
        report["max_link_width"],
        report["ecc_after"]["uncorrectable"],
    )
    assert answer.splitlines()[1].split(", ") == ["[N/A]" if x is None else str(x) for x in ours]
