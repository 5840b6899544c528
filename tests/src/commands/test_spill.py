"""gpu-grow --spill, and the rows of --bench on suspending and spilling."""

import json

import numpy as np
import pytest

MIB = 1 << 20
CARD = {"GPUVEC_FAKE_MEMORY": "32M"}
SLEEPING = [
    "suspend, keeping",
    "resume, restoring",
    "suspend, discarding",
    "resume as zeros",
    "read on the card",
]
SPILLING = ["grow into the host", "read from the host"]


def test_steps_pass_the_card(fake):
    report = fake.json("gpu-grow", "--to=48M", "--spill=24M", env=CARD)
    assert (report["bytes"], report["moved"], report["wrong"]) == (48 * MIB, False, 0)
    assert 16 * MIB <= report["spilled"] <= 20 * MIB
    assert "MiB on the host)" in fake.run("gpu-grow", "--to=48M", "--spill=24M", env=CARD).stdout


def test_nothing_spills_while_the_card_has_room(target):
    assert target.json("gpu-grow", "--to=16M", "--spill=1G", env=CARD)["spilled"] == 0


def test_max_takes_all_that_may_spill_and_a_share_is_of_the_card(fake):
    report = fake.json("gpu-grow", "--to=max", "--spill=16M", env=CARD)
    assert 44 * MIB <= report["bytes"] <= 48 * MIB
    assert report["spilled"] <= 16 * MIB
    assert fake.json("gpu-grow", "--to=50%", "--spill=16M", env=CARD)["bytes"] == 16 * MIB


def test_a_goal_past_both_is_refused_at_once(fake):
    assert "--spill" in fake.run("gpu-grow", "--to=48M", status=5, env=CARD).stderr
    done = fake.run("gpu-grow", "--to=48M", "--spill=8M", status=5, env=CARD)
    assert done.stdout == ""
    assert "40 MiB free" in done.stderr


def test_the_limit_is_named_as_the_command_has_it(fake):
    """The library keeps a little of the card for page tables."""
    error = fake.run("gpu-grow", "--to=40M", "--spill=8M", status=5, env=CARD).stderr
    assert "with --spill: " in error
    assert "gpuvec_" not in error


def test_a_real_card_is_passed(gpu):
    listed = json.loads(gpu.run("gpu-grow", "--list", "--json").stdout)
    report = gpu.json("gpu-grow", "--from=1G", "--to=max", "--spill=1G")
    assert 0.9 * (1 << 30) <= report["spilled"] <= 1 << 30
    assert report["bytes"] >= 0.8 * listed["memory"]


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_join_passes_the_card(fake, tmp_path, order):
    part = np.arange(5 * MIB, dtype="u4").reshape(-1, 1024)
    np.save(tmp_path / "part.npy", np.asarray(part, order=order))
    words = ["gpu-grow", "part.npy", "part.npy", "-o", "all.npy"]
    assert "--spill" in fake.run(*words, status=5, env=CARD, cwd=tmp_path).stderr
    assert (
        "out of memory" in fake.run(*words, "--spill=2M", status=5, env=CARD, cwd=tmp_path).stderr
    )
    assert fake.json(*words, "--spill=16M", env=CARD, cwd=tmp_path)["spilled"] >= 8 * MIB
    assert np.array_equal(np.load(tmp_path / "all.npy"), np.concatenate([part, part]))


def test_a_join_of_unknown_length_passes_the_card(fake):
    data = np.arange(11 * MIB, dtype="u4").tobytes()
    words = ["gpu-grow", "--raw", "--type=u32", "--format=raw", "--spill=14M", "-"]
    assert fake.run(*words, env=CARD, input=data, text=False).stdout == data


@pytest.mark.parametrize("lack", ["GPUVEC_FAKE_MAPPING", "GPUVEC_FAKE_HOST_NUMA"])
def test_a_gpu_that_cannot_spill_says_so(fake, lack):
    done = fake.run("gpu-grow", "--to=48M", "--spill=24M", status=4, env=CARD | {lack: "no"})
    assert "--spill: Fake GPU 0 cannot map" in done.stderr
    assert "GPUVEC_" not in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        "--spill=1G",
        "--spill=1G --bench",
        "--spill=1G --check --to=1M",
        "--spill=1G --to=1M --method=copy",
        "--spill=much --to=1M",
    ],
)
def test_bad_usage(cpu, words):
    assert "--spill" in cpu.run("gpu-grow", *words.split(), status=2).stderr


@pytest.mark.parametrize("target", ["fake", "gpu"], indirect=True)
def test_bench_shows_what_leaving_the_card_costs(target):
    rows = target.json("gpu-grow", "--bench", env={"GPUVEC_FAKE_MEMORY": "64M"})["away_rows"]
    assert [row["method"] for row in rows] == (SLEEPING + SPILLING) * max(len(rows) // 7, 1)
    assert all(row["wrong"] == 0 and row["rate"] > 0 for row in rows)


@pytest.mark.parametrize("answer", ["no", "refused"])
def test_bench_leaves_out_what_the_gpu_cannot_do(fake, answer):
    env = {"GPUVEC_FAKE_MEMORY": "64M", "GPUVEC_FAKE_HOST_NUMA": answer}
    done = fake.run("gpu-grow", "--bench", "--json", env=env)
    assert [row["method"] for row in json.loads(done.stdout)["away_rows"]] == SLEEPING
    assert "spilling is left out" in done.stderr
