"""The examples that need no CUDA toolkit: C and MPI."""

import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# Open MPI stays on this machine's shared memory and loopback, also as root and on few cores.
ONE_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


def build_c(user, name):
    return user.build(name, *user.cc, user.examples / f"{name}.c")


def test_selecting_example(user, target):
    output = user.run(build_c(user, "readings"), on=target)
    assert re.fullmatch(r"[1-9]\d+ alarms in 1000000 readings: right\n", output)


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_embedding_example(user, target):
    assert user.run(build_c(user, "ratings"), on=target).endswith("500 rows are served: right\n")


def test_sharing_example(user, target):
    output = user.run(build_c(user, "search"), on=target)
    assert output.endswith("the writer was killed, and both searchers kept its rows: right\n")


def test_sleeping_and_spilling_example(user, target):
    if target.kind == "cpu":
        pytest.skip("the example opens GPU 0")
    assert user.run(build_c(user, "sleeper"), on=target).splitlines() == [
        "grown   32 MiB on the device, 16 MiB spilled",
        "asleep   0 MiB on the device, 16 MiB spilled",
        "awake   32 MiB on the device, 16 MiB spilled",
        "12582912 numbers at the same address: right",
    ]


@pytest.fixture(scope="module")
def ranks(user):
    if "Open MPI" not in user.run(user.need("mpirun"), "--version"):
        pytest.skip("this test starts ranks with Open MPI's options")
    return user.build("ranks", user.need("mpicc"), "-Wall", "-Werror", user.examples / "ranks.c")


@pytest.fixture(scope="module")
def transfers(user, ranks):
    return user.build("transfers", "mpicc", "-Wall", "-Werror", HERE / "transfers.c")


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_mpi_carries_arrays_that_have_grown(user, transfers, target):
    command = ["mpirun", "--host", "localhost:2", "--oversubscribe", "-n", "2", transfers]
    # For a GPU's memory the transport is the installation's own choice.
    settings = {k: v for k, v in ONE_MACHINE.items() if target.kind == "cpu" or "ROOT" in k}
    output = user.run(*command, on=target, **settings)
    if "cannot send" in output:
        pytest.skip(output)
    assert output.count(": right\n") == 2


def test_four_ranks(user, ranks, target):
    command = ["mpirun", "--host", "localhost:4", "--oversubscribe", "-n", "4", ranks]
    output = user.run(*command, on=target, GPUVEC_FAKE_GPUS="3", **ONE_MACHINE)
    found = sorted(re.findall(r"rank (\d) has (\d+) numbers on device (\S+) .*: right", output))
    assert [int(count) for _, count, _ in found] == [1900024, 1000003, 1300010, 1600017]
    devices = [int(device) for _, _, device in found]
    if target.name == "gpu":
        assert min(devices) == 0
    else:
        assert devices == {"cpu": [-1] * 4, "fake": [0, 1, 2, 0]}[target.name]
