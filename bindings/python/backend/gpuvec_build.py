# SPDX-License-Identifier: MIT
"""Builds wheels and source archives for pip (PEP 517), by running the project's configure and make.

GPUVEC_CONFIGURE_FLAGS, or pip's `-C configure=FLAGS`, adds options such as --with-cuda-archs=90.
"""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Optional

Settings = Optional["dict[str, str | list[str]]"]

AUTOTOOLS = ["ACLOCAL", "AUTOCONF", "AUTOHEADER", "AUTOMAKE"]
SOURCE = Path(__file__).resolve().parents[3]
# The C module depends on no layout of Python's, so it suits free-threaded interpreters too.
TAG = f"py3-none-linux_{platform.machine()}"

METADATA = """\
Metadata-Version: 2.4
Name: gpuvec
Version: {version}
Summary: Arrays in GPU memory that grow in place, for PyTorch, CuPy, JAX and NumPy
License-Expression: MIT
License-File: COPYING
Classifier: Environment :: GPU :: NVIDIA CUDA
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.10
Requires-Dist: numpy>=1.22
Description-Content-Type: text/markdown

{description}"""

WHEEL = f"Wheel-Version: 1.0\nGenerator: gpuvec_build\nRoot-Is-Purelib: false\nTag: {TAG}\n"


def _name() -> str:
    found = re.findall(r"AC_INIT\(\[gpuvec\], \[(.+?)\]", (SOURCE / "configure.ac").read_text())
    return f"gpuvec-{found[0]}"


def _metadata() -> bytes:
    description = (SOURCE / "docs" / "python.md").read_text(encoding="utf-8")
    return METADATA.format(version=_name().split("-")[1], description=description).encode()


def _dist_info() -> dict[str, bytes]:
    files = {
        "METADATA": _metadata(),
        "WHEEL": WHEEL.encode(),
        "licenses/COPYING": (SOURCE / "COPYING").read_bytes(),
    }
    return {f"{_name()}.dist-info/{name}": data for name, data in files.items()}


def _run(folder: Path, *command: str) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"gpuvec needs {command[0]} to build: docs/python.md lists the packages")
    if subprocess.run(command, cwd=folder, check=False).returncode:
        sys.exit(f"gpuvec's build failed in: {shlex.join(command)}")


def _make(folder: Path, settings: Settings, *targets: str, options: tuple[str, ...] = ()) -> Path:
    """Configures a build in an empty folder, makes the targets, and returns the build's folder."""
    released = (SOURCE / "configure").exists() and not (SOURCE / ".git").exists()
    if not released:
        _run(SOURCE, "autoreconf", "--install")
    # An unpacker may not keep the files' times, and then make would look for the Autotools.
    make = ["make", *(f"{tool}=:" for tool in AUTOTOOLS if released)]
    asked = (settings or {}).get("configure", [])
    flags = [os.environ.get("GPUVEC_CONFIGURE_FLAGS", "")]
    flags += [asked] if isinstance(asked, str) else asked
    fixed = ["--disable-commands", "--disable-dependency-tracking"]
    fixed += ["--prefix=/usr", "--libdir=/usr/lib", "--includedir=/usr/include", *options]

    # Automake refuses a source folder that has been configured, or has a space in its path.
    if (SOURCE / "config.status").exists():
        others = shutil.ignore_patterns(".git", "*venv", "build", "build-ci")
        shutil.copytree(SOURCE, folder / "source", symlinks=True, ignore=others)
        _run(folder / "source", *make, "distclean")
    else:
        (folder / "source").symlink_to(SOURCE)
    build = folder / "build"
    build.mkdir()
    _run(build, "sh", "../source/configure", *shlex.split(" ".join(flags)), *fixed)
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{len(os.sched_getaffinity(0))}"]
    _run(build, *make, *jobs, *targets)
    return build


def _package(settings: Settings, name: str, wanted: str) -> dict[str, bytes]:
    """The wanted files of the installed package, with the library and its headers inside."""
    with tempfile.TemporaryDirectory() as folder:
        _make(Path(folder), settings, "install-strip", f"DESTDIR={folder}/stage")
        prefix = Path(folder, "stage", "usr")
        package = prefix / "lib/gpuvec/python/gpuvec"
        files = {str(file.relative_to(package)): file for file in package.rglob(wanted)}
        files |= {str(file.relative_to(prefix)): file for file in prefix.glob("include/**/*.*")}
        files["lib/libgpuvec.so.0"] = prefix / "lib" / "libgpuvec.so.0"
        return {f"{name}/{file}": files[file].read_bytes() for file in sorted(files)}


def _write_wheel(folder: str, files: dict[str, bytes]) -> str:
    path = Path(folder, f"{_name()}-{TAG}.whl")
    files = files | _dist_info()
    record = f"{_name()}.dist-info/RECORD"
    lines = []
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        lines.append(f"{name},sha256={digest},{len(data)}\n")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in {**files, record: "".join([*lines, f"{record},,\n"]).encode()}.items():
            entry = zipfile.ZipInfo(name)  # its date is fixed, so that builds can be compared
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path.name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    """Lets pip resolve the requirements without a build."""
    for name, data in _dist_info().items():
        path = Path(metadata_directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return f"{_name()}.dist-info"


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Packs what `make install` installs."""
    return _write_wheel(wheel_directory, _package(config_settings, "gpuvec", "*.*"))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Packs what is compiled, and a pointer to the Python source: see _core/_library.py."""
    files = _package(config_settings, "_gpuvec_built", "*.so") | {"_gpuvec_built/__init__.py": b""}
    files["gpuvec.pth"] = os.fsencode(SOURCE / "bindings" / "python") + b"\n"
    return _write_wheel(wheel_directory, files)


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """The release's tarball, with the metadata that pip asks for."""
    name = f"{_name()}.tar.gz"
    with tempfile.TemporaryDirectory() as folder:
        tree = _make(Path(folder), config_settings, "distdir", options=("--without-cuda",))
        (tree / _name() / "PKG-INFO").write_bytes(_metadata())
        with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
            archive.add(tree / _name(), _name(), filter=_without_owner)
    return name
