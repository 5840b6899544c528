"""gpu-grow --to."""

import json

import pytest

MIB = 1 << 20
SMALL_CARD = {"GPUVEC_FAKE_MEMORY": "96M"}


def sizes(report):
    return [step["bytes"] for step in report["steps"]]


def test_mapping_never_moves_and_holds_one_copy(target):
    report = target.json("gpu-grow", "--to=18M", "--from=4M", "--method=map")
    assert sizes(report) == [4 * MIB, 6 * MIB, 9 * MIB, 13.5 * MIB, 18 * MIB]
    assert (report["moved"], report["peak_bytes"], report["wrong"]) == (False, 18 * MIB, 0)
    assert all(step["seconds"] > 0 for step in report["steps"])


def test_copying_moves_and_holds_two(target):
    report = target.json(
        "gpu-grow", "--to=16M", "--from=2M", "--factor=2", "--method=copy", "--threshold=0.5"
    )
    assert [step["moved"] for step in report["steps"]] == [False, True, True, True]
    assert (report["method"], report["peak_bytes"]) == ("copy", 24 * MIB)


def test_the_report_has_a_line_a_step(cpu):
    lines = cpu.run("gpu-grow", "--to=1M", "--factor=2").stdout.splitlines()
    assert [line.split()[1:3] for line in lines[1:-1]] == [
        ["256", "KiB"],
        ["512", "KiB"],
        ["1", "MiB"],
    ]
    assert lines[-1].startswith("Grew to 1 MiB on CPU by map")


@pytest.mark.parametrize(
    ("text", "size"),
    [("4096", 4096), ("64k", 65536), ("1.5M", 1.5 * MIB), ("2MiB", 2 * MIB), ("2MB", 2e6)],
)
def test_sizes_read_as_people_write_them(cpu, text, size):
    assert cpu.json("gpu-grow", "--to", text)["bytes"] == size


def test_max_and_shares_are_of_free_memory(fake):
    assert fake.json("gpu-grow", "--to=50%", env=SMALL_CARD)["bytes"] == 48 * MIB
    assert fake.json("gpu-grow", "--to=max", env=SMALL_CARD)["bytes"] >= 0.97 * 96 * MIB


def test_max_fills_a_real_card(gpu):
    listed = json.loads(gpu.run("gpu-grow", "--list", "--json").stdout.splitlines()[0])
    assert gpu.json("gpu-grow", "--to=max")["bytes"] >= 0.8 * listed["memory"]


def test_only_mapping_grows_near_the_limit(fake):
    words = ["gpu-grow", "--from=72M", "--to=84M"]
    assert fake.json(*words, env=SMALL_CARD)["bytes"] == 84 * MIB
    assert "out of memory" in fake.run(*words, "--method=copy", status=5, env=SMALL_CARD).stderr
    assert "96 MiB free" in fake.run("gpu-grow", "--to=1G", status=5, env=SMALL_CARD).stderr


def test_copying_is_the_fallback_unless_mapping_was_asked_for(fake):
    pose = {"GPUVEC_FAKE_MAPPING": "no"}
    assert fake.json("gpu-grow", "--to=1M", env=pose)["method"] == "copy"
    assert (
        "cannot map" in fake.run("gpu-grow", "--to=1M", "--method=map", status=4, env=pose).stderr
    )


def test_a_flipped_bit_is_status_1(fake):
    assert fake.json("gpu-grow", "--to=1M", status=1, env={"GPUVEC_FAKE_FLIP": "0"})["wrong"] == 1


@pytest.mark.parametrize(
    "words",
    [
        "--to=0",
        "--to=0%",
        "--to=1X",
        "--to=inf",
        "--to=0x10",
        "--from=1M",
        "--to=1M --from=2M",
        "--to=1M --factor=1",
        "--to=1M --threshold=2",
        "--method=move",
        "--to=1M a",
        "--to=1M --bench",
    ],
)
def test_bad_usage(cpu, words):
    assert cpu.run("gpu-grow", *words.split(), status=2).stderr.count("\n") == 1
