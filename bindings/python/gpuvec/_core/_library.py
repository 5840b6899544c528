# SPDX-License-Identifier: MIT
"""Loads libgpuvec, and the package's C module, which owns the arrays: see native/native.h."""

from __future__ import annotations

import ctypes
import importlib.resources
import operator
import sys
from ctypes import c_bool, c_char_p, c_uint64, py_object
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _errors, _frameworks

# An editable install has what was built in a package of its own.
_FOLDER = Path(__file__).resolve().parents[1]
if not (_FOLDER / "_native.so").exists():
    _FOLDER = Path(str(importlib.resources.files("_gpuvec_built")))
NATIVE = str(_FOLDER / "_native.so")

# A wheel has a copy of the library. Its names are global, for the C module and users' extensions.
_BUNDLED = _FOLDER / "lib" / "libgpuvec.so.0"
_library = ctypes.CDLL(str(_BUNDLED) if _BUNDLED.exists() else _BUNDLED.name, ctypes.RTLD_GLOBAL)
_module = ctypes.PyDLL(NATIVE)


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((f"gpuvec_python_{name}", _module))


if TYPE_CHECKING:
    from .. import _native as native  # _native.pyi describes it
else:
    native = SimpleNamespace(
        capsule=_declare("capsule", py_object, py_object, py_object, c_bool, c_uint64),
        tensor=_declare("tensor", py_object, py_object),
        defer=_declare("defer", None, py_object),
        watch=_declare("watch", py_object, py_object, py_object),
    )
# The module calls these to raise a failure, to find a GPU's streams, and when it is short of memory.
_HOOKS = (None, _errors.fail, _frameworks.current_streams, _frameworks.empty_caches)
_declare("start", None, py_object, py_object)(vars(native), _HOOKS)


def size(number: int) -> int:
    """Returns the number as an int, if it can be a count."""
    if not 0 <= operator.index(number) <= sys.maxsize:
        raise ValueError(f"{number} is not a size")
    return int(number)


def version() -> str:
    """The version of the library in use."""
    return str(ctypes.CFUNCTYPE(c_char_p)(("gpuvec_version", _library))().decode())


def get_include() -> str:
    """The folder of gpuvec.h and gpuvec.cuh, for a compiler's -I."""
    # A wheel has them inside the package, and any other installation under its prefix.
    for folder in (_FOLDER, *_FOLDER.parents):
        if (folder / "include" / "gpuvec.cuh").is_file():
            return str(folder / "include")
    raise FileNotFoundError("gpuvec's headers are not installed; Debian has them in libgpuvec-dev")
