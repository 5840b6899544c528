# SPDX-License-Identifier: MIT
"""The folder that save() writes. It is a stored format, which docs/python-collection.md describes.

The manifest names files of rows, which a save never reuses. So one rename of the manifest replaces
the whole checkpoint. A file may hold any keys, so the files of many ranks can load on any number.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import secrets
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch

from ..._core._library import size
from . import snapshot
from .group import Alone
from .optimizer import check_saved_settings
from .tables import KINDS, PART_BYTES, Column, Progress, Tables

MANIFEST = "manifest.json"
_FORMAT = "gpuvec embedding collection"
_OWN_FILE = re.compile(r"rows-[0-9a-f]{16}-[0-9]+\.bin|manifest-[0-9a-f]{16}\.json")
_KEY_BYTES = 16


def _bytes_of(tensor: torch.Tensor) -> Any:
    return tensor.view(-1).view(torch.uint8).numpy()


@contextlib.contextmanager
def _locked(folder: Path, mode: int) -> Iterator[int]:
    """Keeps a save from deleting the files that another save or a load is using."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, mode)
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _write_rows(tables: Tables, path: Path) -> dict[str, Any]:
    keys = tables.keys()
    with _durable(path) as file:
        file.write(_bytes_of(keys))
        checksum = zlib.crc32(_bytes_of(keys))
        for column in tables.columns(tables.kind):
            for part in tables.parts(column, keys):
                data = _bytes_of(tables.read(column, part))
                file.write(data)
                checksum = zlib.crc32(data, checksum)
    return {"name": path.name, "rows": len(keys), "crc32": checksum}


def _check_holder(folder: Path, group: Alone) -> None:
    """Several groups of one job would replace each other's checkpoints."""
    if not group.members:
        return
    with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
        members = json.loads((folder / MANIFEST).read_bytes()).get("ranks")
        if members and members != group.members:
            raise ValueError(
                f"{folder} has the tables of the ranks {members}; give each group its own folder"
            )


def _write_draft(group: Alone, draft: Path, files: list[Any], settings: Any) -> None:
    for path in (draft.with_name(file["name"]) for file in files):
        if not path.exists():
            raise ValueError(f"rank 0 cannot see {path}; save to a folder that all ranks share")
    tables = group.tables
    manifest = {"format": _FORMAT, "version": snapshot.VERSION, "dim": tables.dim}
    manifest.update(tables.progress._asdict(), optimizer=tables.kind, settings=settings)
    manifest.update(files=files, **({"ranks": group.members} if group.members else {}))
    with _durable(draft) as file:
        file.write(json.dumps(manifest, indent=1).encode())


def _delete(folder: Path, doomed: Callable[[str], bool]) -> None:
    for path in folder.iterdir():
        if _OWN_FILE.fullmatch(path.name) and doomed(path.name):
            path.unlink()


def save(group: Alone, folder: Path, settings: Mapping[str, Any] | None) -> None:
    """Each rank writes its rows. Rank 0 alone commits or deletes them, so no two disagree."""
    leads = group.rank == 0
    with contextlib.ExitStack() as stack:
        group.begin("save()")
        with group.together("save()"):
            folder.mkdir(parents=True, exist_ok=True)
            if leads:
                descriptor = stack.enter_context(_locked(folder, fcntl.LOCK_EX))
                _check_holder(folder, group)
        token = group.gather(secrets.token_hex(8))[0]
        draft = folder / f"manifest-{token}.json"
        try:
            with group.together("save()"):
                own = _write_rows(group.tables, folder / f"rows-{token}-{group.rank}.bin")
            files = group.gather(own)
            with group.together("save()"):
                if leads:
                    _write_draft(group, draft, files, settings)
                    os.fsync(descriptor)
        except BaseException:
            if leads:
                _delete(folder, lambda name: token in name)
            raise
        with group.together("save()"):
            if leads:
                draft.replace(folder / MANIFEST)
                os.fsync(descriptor)
                _delete(folder, lambda name: token not in name)


class _File(NamedTuple):
    path: Path
    rows: int
    crc32: int


class Checkpoint:
    """A manifest that suits the tables, with files that are whole. The ranks share the checking."""

    def __init__(self, folder: Path, group: Alone, features: Collection[int]) -> None:
        self._group, self._tables = group, group.tables
        try:
            self._parse(json.loads((folder / MANIFEST).read_bytes()), folder)
        except (KeyError, TypeError, ValueError) as cause:
            reason = f"it lacks {cause}" if isinstance(cause, KeyError) else cause
            raise ValueError(f"cannot load {folder / MANIFEST}: {reason}") from cause
        for number, file in enumerate(self.files):
            self._check_size(file)
            if number % group.size == group.rank:
                self._verify(file, features)

    def reserve(self) -> None:
        """Finds a full card out before anything has changed."""
        most = PART_BYTES // _KEY_BYTES
        parts = (part for file in self.files for part in self._own_keys(file, most))
        self._tables.reserve(
            sum(len(keys) if own is None else int(own.sum()) for _, keys, own in parts)
        )

    def load(self, with_state: bool) -> None:
        """Replaces all rows. With the state, the tables must have the same kind of optimizer."""
        tables = self._tables
        tables.evict(keep=0)
        tables.progress = (
            self._progress if with_state else self._progress._replace(optimizer_steps=0)
        )
        for file in self.files:
            start = file.rows * _KEY_BYTES
            for column in tables.columns(self.kind):
                if with_state or column != Column.STATE:
                    self._load_column(file, column, start)
                start += file.rows * self._row_bytes(column)

    def _load_column(self, file: _File, column: Column, start: int) -> None:
        row_bytes = self._row_bytes(column)
        for first, keys, own in self._own_keys(file, PART_BYTES // max(row_bytes, _KEY_BYTES)):
            values = _fill(self._tables.empty(column, len(keys)), file, start + first * row_bytes)
            if own is not None:
                keys, values = keys[own], values[own]
            self._tables.write(column, keys, values)

    def _own_keys(self, file: _File, most: int) -> Iterator[tuple[int, torch.Tensor, Any]]:
        """The parts that have any of this rank's, each with their mask unless it owns all."""
        for first, keys in self._keys(file, most):
            own = self._group.owns(keys)
            if own is None or own.all():
                yield first, keys, None
            elif own.any():
                yield first, keys, own

    def _parse(self, manifest: Any, folder: Path) -> None:
        if manifest["format"] != _FORMAT:
            raise ValueError("it is not that of an EmbeddingCollection")
        snapshot.check_version(manifest["version"])
        if manifest["dim"] != self._tables.dim:
            raise ValueError(f"its vectors have {manifest['dim']} numbers, not {self._tables.dim}")
        self.kind: str | None = manifest["optimizer"]
        self.settings: dict[str, Any] | None = manifest["settings"]
        if self.kind is not None and self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is no kind of optimizer")
        if self.settings is not None:
            check_saved_settings(self.kind, self.settings)
        self._progress = Progress(*(manifest[name] for name in Progress._fields)).checked()
        self.files = [
            _File(folder / file["name"], size(file["rows"]), file["crc32"])
            for file in manifest["files"]
        ]
        if not all(_OWN_FILE.fullmatch(file["name"]) for file in manifest["files"]):
            raise ValueError("it names a file that save() cannot have written")

    def _row_bytes(self, column: Column) -> int:
        return self._tables.empty(column, 1, self.kind).nbytes

    def _keys(self, file: _File, most: int) -> Iterator[tuple[int, torch.Tensor]]:
        for first in range(0, file.rows, most):
            keys = torch.empty((min(most, file.rows - first), 2), dtype=torch.int64, device="cpu")
            yield first, _fill(keys, file, first * _KEY_BYTES)

    def _check_size(self, file: _File) -> None:
        row_bytes = _KEY_BYTES + sum(map(self._row_bytes, self._tables.columns(self.kind)))
        if (found := file.path.stat().st_size) != file.rows * row_bytes:
            raise ValueError(f"{file.path} has {found} bytes, and not {file.rows * row_bytes}")

    def _verify(self, file: _File, features: Collection[int]) -> None:
        checksum = 0
        with file.path.open("rb") as stream:
            while data := stream.read(PART_BYTES):
                checksum = zlib.crc32(data, checksum)
        if checksum != file.crc32:
            raise ValueError(f"{file.path} is damaged: its checksum is not the manifest's")
        for _, keys in self._keys(file, PART_BYTES // _KEY_BYTES):
            snapshot.check_keys(keys, features)


def _fill(tensor: torch.Tensor, file: _File, offset: int) -> torch.Tensor:
    with file.path.open("rb") as stream:
        stream.seek(offset)
        if stream.readinto(_bytes_of(tensor)) != tensor.nbytes:
            raise ValueError(f"{file.path} was cut short while it was being loaded")
    return tensor


@contextlib.contextmanager
def opened(folder: Path, group: Alone, features: Collection[int]) -> Iterator[Checkpoint]:
    """No save changes the folder within the block."""
    with contextlib.ExitStack() as stack:
        group.begin("load()")
        with group.together("load()"):
            stack.enter_context(_locked(folder, fcntl.LOCK_SH))
            saved = Checkpoint(folder, group, features)
        group.agree("load()", {"checkpoint": [file.path.name for file in saved.files]})
        yield saved
