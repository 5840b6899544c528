"""Every include in lib/ and src/ points down the table of layers in docs/architecture.md."""

import os
import re
from pathlib import Path

TOP = Path(os.environ["GPUVEC_SRCDIR"])
ROOTS = (TOP / "src", TOP / "lib", TOP / "lib/include")
SUFFIXES = {".c", ".h", ".cu", ".cuh", ".hpp"}


def read_layers():
    """The table's rows from the top. "A, over B" makes two."""
    text = (TOP / "docs/architecture.md").read_text()
    cells = re.findall(r"^\| (`(?:lib|src)/.*?) \|", text.split("\n## ")[0], re.MULTILINE)
    return [re.findall("`(.*?)`", row) for cell in cells for row in cell.split(" over ")]


LAYERS = read_layers()


def part_of(file):
    """The depth in the table, and the entry, that a file belongs to."""
    if file.parent == Path("lib"):
        file = file.with_suffix(".h")
    for depth, entries in enumerate(LAYERS):
        for entry in entries:
            if file.is_relative_to(entry) if entry.endswith("/") else file.match(entry):
                return depth, entry
    raise AssertionError(f"{file} is in no layer")


def includes():
    """Pairs of a file and one of the project's that it includes."""
    for path in [*TOP.glob("lib/**/*"), *TOP.glob("src/**/*")]:
        if path.suffix not in SUFFIXES:
            continue
        for name in re.findall(r'^\s*#\s*include\s*"(.*)"', path.read_text(), re.MULTILINE):
            places = [folder / name for folder in (path.parent, *ROOTS)]
            found = next((place for place in places if place.exists()), None)
            assert found, f"{path} includes {name}, which is in neither lib/ nor src/"
            yield path.relative_to(TOP), Path(os.path.relpath(found, TOP))


def allowed(file, header):
    (depth, entry), (header_depth, header_entry) = part_of(file), part_of(header)
    # Of the entries in one row, only the commands' own files may use their neighbour.
    same = entry == header_entry or (depth == header_depth and file.parent == Path("src"))
    return same or depth < header_depth


def test_every_include_points_down():
    pairs = list(includes())
    assert len({part_of(file)[0] for file, _ in pairs}) == len(LAYERS)
    assert [f"{a} includes {b}" for a, b in pairs if not allowed(a, b)] == []


def test_the_check_refuses_an_include_upwards_or_sideways():
    assert allowed(Path("lib/array/x.c"), Path("lib/storage/x.h"))
    assert not allowed(Path("lib/storage/x.c"), Path("lib/array/x.h"))
    assert not allowed(Path("lib/push/x.c"), Path("lib/share/x.h"))
    assert not allowed(Path("lib/cpu/x.c"), Path("lib/cuda/x.h"))
    assert not allowed(Path("lib/x.c"), Path("src/base/x.h"))


def test_no_advice_in_a_message_is_for_c_alone():
    """Every binding shows the library's messages as they are, but for a function's name in front."""
    code = "".join(path.read_text() for path in TOP.glob("lib/**/*.c"))
    code = re.sub(r'"\s+"|_Static_assert[^;]*|/\*.*?\*/', "", code, flags=re.DOTALL)
    messages = re.findall(r'"((?:[^"\\\n]|\\.)*)"', code)
    assert len(messages) > 200
    assert [text for text in messages if re.search(r"[;,] .*(gpuvec|GPUVEC)_", text)] == []
