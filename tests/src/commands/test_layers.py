"""Every include in src/ points down."""

import graphlib
import os
import re
from pathlib import Path

SOURCE = Path(os.environ["GPUVEC_SRCDIR"], "src")
LAYERS = {"base": 0, "check": 1, "files": 1, "grow": 1, "command": 2}


def includes():
    """Pairs of a file and a header of src/ that it includes."""
    for file in SOURCE.rglob("*.[ch]"):
        for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
            if (SOURCE / name).exists():
                yield file.relative_to(SOURCE), Path(name)


def test_the_base_knows_no_mode_and_no_mode_another():
    crossings = {(a.parts[0], b.parts[0]) for a, b in includes() if a.parts[0] != b.parts[0]}
    assert ("check", "base") in crossings
    assert {(a, b) for a, b in crossings if LAYERS.get(a, 3) <= LAYERS[b]} == set()


def test_no_folders_include_each_other():
    """A folder counts as one with those that are in it."""
    order = graphlib.TopologicalSorter()
    for a, b in includes():
        if not (a.is_relative_to(b.parent) or b.is_relative_to(a.parent)):
            order.add(a.parent, b.parent)
    assert len(list(order.static_order())) >= len(LAYERS)
