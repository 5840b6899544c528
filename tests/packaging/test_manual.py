"""The installed manual is well formed, and has an entry for all that a user can call or type."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(os.environ["GPUVEC_SRCDIR"])
HEADERS = SOURCE / "lib/include"
BUILD = Path(os.environ["GPUVEC_BUILDDIR"])
COMMANDS = ["gpu-grow", "gpu-managed-add", "gpu-shmem-add"]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("man")
    for target in "install-man", "install-man-links":
        output_of("make", "-C", BUILD, target, f"mandir={folder}", env={"PATH": os.environ["PATH"]})
    return folder


def header(name):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", (HEADERS / name).read_text(), flags=re.DOTALL)


def host_headers():
    return header("gpuvec.h") + header("gpuvec/embedding.h")


def exported_functions():
    symbols = output_of("nm", "--dynamic", "--defined-only", BUILD / "lib/.libs/libgpuvec.so")
    return set(re.findall(r" T (\w+)@@GPUVEC_\d", symbols))


def test_lint_is_clean(manual):
    pages = [page for page in manual.glob("man?/*") if not page.is_symlink()]
    done = subprocess.run(["mandoc", "-Tlint", *pages], capture_output=True, text=True, check=False)
    assert len(pages) > len(COMMANDS)
    assert done.returncode <= 1, done.stdout + done.stderr
    # mandoc looks for references in the system's manual alone, so the next test does that.
    assert [line for line in done.stdout.splitlines() if "manual not found" not in line] == []


def test_every_heading_renders_as_it_is_written(manual):
    """A first word such as In or At is taken for a macro."""
    for page in [page for page in manual.glob("man?/*") if not page.is_symlink()]:
        headings = re.findall(r"^\.S[hs] (.*)", page.read_text(), re.MULTILINE)
        shown = re.sub(".\b", "", output_of("mandoc", "-Tascii", "-Owidth=200", page))
        written = {re.sub(r'\\&|\\(?=-)|"', "", heading) for heading in headings}
        assert written - {line.strip() for line in shown.splitlines()} == set(), page.name


def test_every_installed_example_is_listed(manual):
    listed = set(
        re.findall(r"^\.It Pa (\S+)", (manual / "man7/gpuvec.7").read_text(), re.MULTILINE)
    )
    examples = [path.name for path in (SOURCE / "examples").iterdir()]
    assert {name for name in examples if re.search(r"\.(c|cu|f90|py|sh)$", name)} <= listed


def test_every_reference_leads_to_a_page(manual):
    text = "".join(page.read_text() for page in manual.glob("man?/*"))
    references = {f"{name}.{section}" for name, section in re.findall(r"\bXr (gpu\S+) (\d)", text)}
    assert "gpuvec.7" in references
    assert references - {page.name for page in manual.glob("man?/*")} == set()


def test_every_public_function_opens_by_its_name(manual):
    device_code = header("gpuvec.cuh") + header("gpuvec/insert.cuh")
    in_kernels = re.findall(r"__device__ inline [^(]*\b(gpuvec_\w+)\(", device_code)
    functions = exported_functions() | set(in_kernels)
    assert {"gpuvec_append", "gpuvec_claim"} <= functions
    assert {name for name in functions if not (manual / f"man3/{name}.3").exists()} == set()


def test_every_synopsis_is_the_declaration_in_the_header(manual):
    declarations = re.sub(r"\s|_(?=[,)])", "", host_headers())
    for name in exported_functions():
        page = (manual / f"man3/{name}.3").read_text()
        result, parameters = re.search(
            rf"^\.Ft (.*)\n\.Fn {name} (.*)", page, re.MULTILINE
        ).groups()
        parameters = parameters.replace('" "', ",").strip('"')
        assert re.sub(r"\s", "", f"{result} {name}({parameters});") in declarations


def test_every_constant_is_mentioned(manual):
    constants = set(re.findall(r"\bGPUVEC_\w+", host_headers())) - {
        "GPUVEC_H",
        "GPUVEC_EMBEDDING_H",
    }
    text = "".join(page.read_text() for page in manual.glob("man[37]/*"))
    assert constants - set(re.findall(r"\w+", text)) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_flags_with_entries_are_those_of_help(manual, command):
    listed = re.findall(r"^  (?:-(.), |    )--([\w-]+)", output_of(command, "--help"), re.MULTILINE)
    flags = {f"-{long}" for _, long in listed} | {short for short, _ in listed if short}
    page = (manual / f"man1/{command}.1").read_text().replace("\\&", "").replace("\\-", "-")
    entries = " ".join(re.findall(r"^\.It Fl .*", page, re.MULTILINE))
    assert "-device" in flags
    assert set(re.findall(r"(?<=Fl )\S+|(?<= , )-\S+", entries)) == flags


def test_every_json_key_has_an_entry(manual):
    code = "".join(source.read_text() for source in SOURCE.glob("src/**/*.c"))
    keys = set(re.findall(r'run_set\([^,]*,\s*"(\w+)"', code))
    pages = "".join(page.read_text() for page in manual.glob("man1/*"))
    entries = " ".join(re.findall(r"^\.It Li (.*)", pages, re.MULTILINE))
    assert "add_seconds" in keys
    assert keys - set(entries.split()) == set()
