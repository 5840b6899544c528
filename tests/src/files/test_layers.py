"""In src/files/, each folder includes only itself and those below it."""

import os
import re
from pathlib import Path

FILES = Path(os.environ.get("GPUVEC_SRCDIR", "."), "src/files")
LAYERS = ["settings.h", "files.h", "array", "io", "formats", "transfer", "sum", "join.c", "flags.c"]


def test_every_include_points_down():
    pairs = {
        (file.relative_to(FILES).parts[0], included)
        for file in FILES.rglob("*.[ch]")
        for included in re.findall(r'^#include "files/([^/"]*)', file.read_text(), re.MULTILINE)
    }
    assert ("formats", "io") in pairs
    assert not {(a, b) for a, b in pairs if LAYERS.index(a) < LAYERS.index(b)}
