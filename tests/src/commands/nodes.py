"""What the tests of whole nodes share."""

import os
from pathlib import Path

BUILT = Path(os.environ["GPUVEC_BUILDDIR"], "tests/src/commands/.libs")
COMMANDS = ["gpu-grow", "gpu-managed-add", "gpu-shmem-add"]
NODE = {"GPUVEC_FAKE_GPUS": "3", "GPUVEC_FAKE_MEMORY": "32M"}


def with_nvml(fake, traits=""):
    """The variables that bring in nvml.c, which lists the traits."""
    return {
        "LD_LIBRARY_PATH": f"{BUILT}:{fake.environment['LD_LIBRARY_PATH']}",
        "GPUVEC_FAKE_NVML": traits,
    }


def uuid_of(number, prefix="GPU"):
    """That of one of the fake driver's GPUs."""
    return "-".join([prefix, *(f"a{number}" * length for length in (4, 2, 2, 2, 6))])
