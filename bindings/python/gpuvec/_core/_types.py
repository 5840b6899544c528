# SPDX-License-Identifier: MIT
"""The types of number that an array can hold, under the names of NumPy, PyTorch and DLPack."""

from __future__ import annotations

import functools
import importlib
import numbers
import sys
from typing import Any, NamedTuple

import numpy as np


class Type(NamedTuple):
    """`code` is DLPack's, or None if it has none."""

    name: str
    size: int
    code: int | None

    @property
    def in_numpy(self) -> bool:
        """False for those that NumPy knows only through the package ml_dtypes."""
        return self.name not in _EXTRA

    def numpy(self) -> np.dtype[Any] | None:
        """None if it needs ml_dtypes, and that is missing."""
        if self.in_numpy:
            return np.dtype(self.name)
        try:
            return np.dtype(getattr(importlib.import_module("ml_dtypes"), self.name))
        except (ImportError, AttributeError):
            return None

    def require_numpy(self) -> np.dtype[Any]:
        """The same, with an error in place of None."""
        dtype = self.numpy()
        if dtype is None:
            raise TypeError(
                f"NumPy has no {self.name}: install ml_dtypes, or use read(bits=True) or another "
                "library's from_dlpack()"
            )
        return dtype


_EXTRA = {
    name: Type(name, size, code)
    for name, size, code in [
        ("bfloat16", 2, 4),
        ("float8_e3m4", 1, 7),
        ("float8_e4m3", 1, 8),
        ("float8_e4m3b11fnuz", 1, 9),
        ("float8_e4m3fn", 1, 10),
        ("float8_e4m3fnuz", 1, 11),
        ("float8_e5m2", 1, 12),
        ("float8_e5m2fnuz", 1, 13),
        ("float8_e8m0fnu", 1, 14),
    ]
}
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # by NumPy's kind


@functools.cache
def type_of(dtype: Any) -> Type:
    """Takes a name, or the dtype of any of the frameworks."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype in _EXTRA:
        return _EXTRA[dtype]
    asked, dtype = dtype, np.dtype(dtype)
    if dtype.subdtype:  # such as Warp's vectors and matrices
        raise TypeError(
            f"{getattr(asked, '__name__', asked)} is several numbers; give the type of one, and a "
            f"row_shape: Array({dtype.base.name!r}, {dtype.shape})"
        )
    if dtype.isnative and dtype.name in _EXTRA:
        return _EXTRA[dtype.name]
    if dtype.kind not in _CODES or dtype.isbuiltin == 2 or not dtype.isnative:
        raise TypeError(
            f"{getattr(asked, '__name__', dtype)} is not a number in this machine's byte order"
        )
    # A long double has the size of DLPack's 128-bit float, but on x86 not its format.
    return Type(dtype.name, dtype.itemsize, None if dtype.char in "gG" else _CODES[dtype.kind])


@functools.cache
def from_dlpack(code: int, bits: int, lanes: int) -> Type:
    """The type that a DLPack tensor names."""
    for known in [*map(type_of, "?bhiqBHIQefdFD"), *_EXTRA.values()]:
        if (known.code, 8 * known.size, 1) == (code, bits, lanes):
            return known
    raise TypeError(f"DLPack's type {code} of {lanes} times {bits} bits is not supported")


def refuse_masked(values: Any, depth: int = 0) -> None:
    """Refuses masked values, as the mask would be lost. It searches lists to that depth."""
    masked = sys.modules.get("numpy.ma")
    if (masked and masked.is_masked(values)) or hasattr(values, "get_mask"):
        raise ValueError("a mask hides some of these values; fill them, or leave their rows out")
    if masked and depth > 1 and isinstance(values, (list, tuple)):
        for part in values:
            refuse_masked(part, depth - 1)


def convert(values: Any, to: Type) -> np.ndarray[Any, Any]:
    """Converts Python's numbers and sequences. Only a float type may change one, by rounding it."""
    dtype = to.numpy()
    if dtype is None:
        raise TypeError(f"converting numbers to {to.name} needs the package ml_dtypes")
    found = np.asarray(values)
    refuse_masked(values, found.ndim)
    if found.dtype.kind == "O":
        if not all(isinstance(value, (numbers.Number, np.bool_)) for value in found.flat):
            raise TypeError(f"cannot append anything but numbers to an array of {to.name}")
    else:
        type_of(found.dtype.newbyteorder("="))
    if dtype.kind not in "biu":
        return _round(found, dtype)
    if found.dtype.kind not in "biu":
        # NumPy makes floats of a mixture, and so may have rounded the integers in it.
        _refuse_rounded(values, found.ndim)
        found = _whole(np.asarray(values, object), to.name)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for extreme in (int(found.min()), int(found.max())) if found.size else ():
        if not low <= extreme <= high:
            raise OverflowError(f"{extreme} does not fit in {to.name}")
    return found.astype(dtype, order="C")


def _refuse_rounded(values: Any, depth: int) -> None:
    """A table, such as a DataFrame, makes floats of its mixed columns before anyone sees them."""
    if isinstance(values, (list, tuple)):
        for part in values if depth > 1 else ():
            _refuse_rounded(part, depth - 1)
    elif hasattr(values, "__array__") and not hasattr(values, "dtype"):
        found = np.asarray(values)
        if found.dtype.kind in "fc" and (abs(found) >= 2 / np.finfo(found.dtype).eps).any():
            raise ValueError(
                f"this {type(values).__name__} gives its numbers as {found.dtype}, which may have "
                "rounded the large ones; give all its columns one integer type first"
            )


def _whole(values: np.ndarray[Any, Any], name: str) -> np.ndarray[Any, Any]:
    for value in values.flat:
        if value != value or int(value.real) != value:  # noqa: PLR0124 (a NaN)
            raise ValueError(f"{value} is not a whole number, as {name} needs")
    return np.array([int(value.real) for value in values.flat], object).reshape(values.shape)


def _round(values: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    if values.dtype.kind == "O":
        values = values.astype(complex)
    if values.dtype.kind == "c" and dtype.kind != "c":
        if values.imag.any():
            raise ValueError(f"cannot append complex numbers to an array of {dtype}")
        values = values.real
    with np.errstate(all="ignore"):
        rounded = values.astype(dtype, order="C")
    lost = np.isfinite(values) & ~np.isfinite(rounded)
    if lost.any():
        raise OverflowError(f"{values[lost][0]} does not fit in {dtype}")
    return rounded
