"""The Python package's source: its declarations of Python's API, and its layers."""

import ast
import graphlib
import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

SOURCE = Path(os.environ["GPUVEC_SRCDIR"], "bindings/python")
PACKAGE = SOURCE / "gpuvec"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}

# A second declaration that differs from the first is an error in C.
BESIDE_THE_REAL_HEADER = """
#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <stddef.h>
USES
#include "native/python.h"
#define SAME(ours, theirs) _Static_assert( \\
    offsetof(struct gv_method, ours) == offsetof(PyMethodDef, theirs), #ours)
SAME(name, ml_name); SAME(function, ml_meth); SAME(flags, ml_flags); SAME(doc, ml_doc);
_Static_assert(sizeof(struct gv_method) == sizeof(PyMethodDef), "size");
_Static_assert(GV_FASTCALL == METH_FASTCALL, "flag");
_Static_assert(sizeof(PyGILState_STATE) == sizeof(unsigned), "state");
"""


def test_each_declaration_is_pythons_own_and_in_its_stable_abi(tmp_path):
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").exists():
        pytest.skip("Python.h is not installed")
    # Naming each one before our header shows that the limited API has it.
    ours = (SOURCE / "native/python.h").read_text()
    names = set(re.findall(r"\b(Py[A-Za-z]*_[A-Z][a-z]\w+)[(;]", ours))
    assert len(names) > 30
    uses = "".join(f"void *use_{name} = (void *)&{name};\n" for name in names)
    (tmp_path / "both.c").write_text(BESIDE_THE_REAL_HEADER.replace("USES", uses))
    command = [
        *shlex.split(os.environ["GPUVEC_CC"]),
        "-fsyntax-only",
        f"-I{include}",
        f"-I{SOURCE}",
    ]
    done = subprocess.run(
        [*command, tmp_path / "both.c"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


def imports(name):
    """The package's own modules that a module imports."""
    for node in ast.walk(MODULES[name]):
        if isinstance(node, ast.ImportFrom) and node.level:
            start = name.split(".")[: -node.level] + (node.module or "").split(".")
            for alias in (alias for alias in node.names if alias.name != "_native"):  # the stub
                tried = [[*start, alias.name], start, [*start, "__init__"]]
                names = (".".join(filter(None, parts)) for parts in tried)
                yield next(found for found in names if found in MODULES)


def test_no_module_imports_another_in_a_circle():
    graph = {name: set(imports(name)) for name in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


# A file named _private.py holds the private names of a framework that its folder needs.
@pytest.mark.parametrize("name", [name for name in MODULES if not name.endswith("._private")])
def test_no_module_uses_anothers_private_fields(name):
    """An object may use those that it inherits."""
    nodes = list(ast.walk(MODULES[name]))
    fields = [n for n in nodes if isinstance(n, ast.Attribute) and re.match("_[a-z]", n.attr)]
    own = {node.attr for node in fields if isinstance(node.ctx, ast.Store)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    used = {node.attr for node in fields if ast.unparse(node.value) not in ("self", "super()")}
    public_in_a_named_tuple = {"_asdict", "_fields", "_make", "_replace"}
    assert used - own - public_in_a_named_tuple == set()
