"""The output appears whole or not at all, and the JSON line describes it."""

import json
import os
import resource
import signal
import stat
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from arrays import COMMANDS, JOIN, SUMS, assert_same, check, expected, npy_bytes, refusal, save

ARRAYS = [np.arange(6.0).reshape(2, 3), np.ones((2, 3))]


@pytest.fixture
def inputs(tmp_path):
    return save(tmp_path, ARRAYS)


@pytest.fixture
def old(tmp_path):
    """An output that exists, in a folder of its own. The test must leave both as they are."""
    path = tmp_path / "results" / "old.npy"
    path.parent.mkdir()
    path.write_text("precious")
    yield path
    assert os.listdir(path.parent) == [path.name]
    assert path.read_text() == "precious"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_output_may_be_an_input_and_keeps_its_mode(cpu, inputs, command):
    inputs[0].chmod(0o640)
    cpu.run(command, *inputs, "-o", inputs[0])
    assert_same(np.load(inputs[0]), expected(command, ARRAYS))
    assert stat.S_IMODE(inputs[0].stat().st_mode) == 0o640


def test_a_new_output_follows_the_umask(cpu, tmp_path, inputs):
    cpu.run(JOIN, *inputs, "-o", tmp_path / ("n" * 255), umask=0o027)
    assert stat.S_IMODE((tmp_path / ("n" * 255)).stat().st_mode) == 0o640


def test_a_link_is_followed(cpu, tmp_path, inputs):
    (tmp_path / "link.npy").symlink_to("real")
    for command in JOIN, SUMS[0]:  # The first finds it dangling.
        cpu.run(command, *inputs, "-o", tmp_path / "link.npy")
        assert_same(np.load(tmp_path / "real"), expected(command, ARRAYS))


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_written_to_and_not_replaced(cpu, tmp_path, inputs, name):
    (tmp_path / "log").write_text("before\n")
    with open(tmp_path / "log", "a") as log:
        cpu.run(SUMS[0], *inputs, "-o", name, stdout=log)
    assert (tmp_path / "log").read_text() == "before\n1.0 2.0 3.0\n4.0 5.0 6.0\n"


def test_a_fifo_is_written_to_and_not_replaced(cpu, tmp_path, inputs):
    fifo = tmp_path / "fifo.npy"
    os.mkfifo(fifo)
    with subprocess.Popen(["cat", fifo], stdout=subprocess.PIPE) as reader:
        cpu.run(SUMS[1], *inputs, "-o", fifo)
        assert reader.stdout.read() == npy_bytes(sum(ARRAYS))
    assert fifo.is_fifo()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_input_leaves_the_old_output(cpu, inputs, old, command):
    inputs[1].write_bytes(inputs[1].read_bytes()[:-1])
    assert "cut short" in refusal(cpu, command, *inputs, "-o", old)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("form", ["npy", "text"])
def test_a_failed_write_leaves_the_old_output(cpu, tmp_path, old, command, form):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = [*save(tmp_path, [np.arange(2_000_000)] * 2), "--format", form, "-o", old]
    error = refusal(cpu, command, *arguments, preexec_fn=limit_files)
    assert "old.npy: cannot write: File too large" in error


def interrupt(cpu, folder, output, number, env=None):
    """Signals a sum that is under way, and returns what its output's folder held then."""
    array = np.ones(4 << 20)
    line = ["env", "--default-signal", SUMS[0], *cpu.flags, *save(folder, [array]), "-"]
    env = {**cpu.environment, **(env or {})}
    with subprocess.Popen([*line, "-o", output], stdin=subprocess.PIPE, env=env) as process:
        process.stdin.write(npy_bytes(array)[:-1])  # This returns once most of it has been read.
        process.stdin.flush()
        names = os.listdir(output.parent)
        process.send_signal(number)
        assert process.wait() == -number
    return names


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_old_output(cpu, tmp_path, old, number):
    if number == signal.SIGKILL:
        try:
            os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            pytest.skip("this file system has no files without a name")
    assert old.name in interrupt(cpu, tmp_path, old, number)


@pytest.fixture
def mocked(cpu):
    """An environment in which file-system.c stands between a command and its files."""
    module = Path(os.environ.get("GPUVEC_BUILDDIR", "."), "tests/src/files/.libs/file-system.so")
    if not module.exists():
        pytest.skip(f"{module} is not built")
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    env = {"LD_PRELOAD": str(module.resolve()), "ASAN_OPTIONS": sanitizer}
    if "cannot be preloaded" in cpu.run(JOIN, "--version", env=env).stderr:
        pytest.skip(f"{module} is for another processor")
    return env


def test_only_a_file_that_replaces_another_is_synced_first(cpu, tmp_path, inputs, old, mocked):
    env = {**mocked, "FAILING_SYNC": "1"}
    assert "cannot write: Input/output error" in refusal(cpu, JOIN, *inputs, "-o", old, env=env)
    check(cpu, JOIN, tmp_path, ARRAYS, env=env)


@pytest.mark.parametrize("name", ["old.npy", "new.npy"])
def test_a_link_that_the_kernel_protects_is_not_followed(cpu, tmp_path, inputs, old, mocked, name):
    link, first = tmp_path / "link.npy", tmp_path / "first.npy"
    link.symlink_to(old.with_name(name))
    first.symlink_to(link)
    env = {**mocked, "PROTECTED_LINK": str(link)}
    for path in link, first:
        assert "Permission denied" in refusal(cpu, JOIN, *inputs, "-o", path, env=env)


def test_more_links_than_the_kernel_follows(cpu, tmp_path, inputs, old):
    (tmp_path / "here").symlink_to(".")
    (tmp_path / "a.npy").symlink_to(tmp_path / ("here/" * 25 + "b.npy"))
    (tmp_path / "b.npy").symlink_to(tmp_path / ("here/" * 25 + "results/old.npy"))
    assert "Too many levels" in refusal(cpu, JOIN, *inputs, "-o", tmp_path / "a.npy")


ACL = "system.posix_acl_access"


def set_list(path, name=ACL, group=0):
    """The owner and user 1234 may read and write, and so the mask allows both."""
    entries = [(0x01, 6, -1), (0x02, 6, 1234), (0x04, group, -1), (0x10, 6, -1), (0x20, 0, -1)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, name, value)
    except OSError:
        pytest.skip("this file system takes no such access control list")
    return value


def test_an_access_control_list_is_kept(cpu, inputs):
    value = set_list(inputs[0])
    cpu.run(JOIN, *inputs, "-o", inputs[0])
    assert len(np.load(inputs[0])) == 4
    assert os.getxattr(inputs[0], ACL) == value


def test_another_group_gains_nothing_from_a_list(cpu, tmp_path, inputs):
    user = {"user": 1234, "group": 1234, "extra_groups": [], "cwd": tmp_path}
    try:
        subprocess.run([JOIN, "--version"], capture_output=True, check=True, **user)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("the command cannot be run as another user")
    tmp_path.chmod(0o777)
    wanted = set_list(inputs[0])
    set_list(inputs[0], group=6)
    cpu.run(JOIN, inputs[0].name, "-o", inputs[0].name, **user)
    assert (inputs[0].stat().st_gid, os.getxattr(inputs[0], ACL)) == (1234, wanted)


def test_a_replaced_file_gains_no_list_from_its_folder(cpu, tmp_path, inputs):
    inputs[0].chmod(0o640)
    set_list(tmp_path, "system.posix_acl_default")
    cpu.run(JOIN, *inputs, "-o", inputs[0])
    assert ACL not in os.listxattr(inputs[0])
    assert stat.S_IMODE(inputs[0].stat().st_mode) == 0o640


def test_a_file_system_where_every_file_has_a_name(cpu, tmp_path, old, mocked):
    env = mocked
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        assert len(interrupt(cpu, tmp_path, old, number, env)) == 2
    assert "No such file" in refusal(cpu, JOIN, tmp_path / "absent", "-o", old, env=env)
    check(cpu, JOIN, tmp_path, ARRAYS, env=env)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("/dev/full", "No space left"), ("absent/out.npy", "No such file"), (".", "Is a directory")],
)
def test_unwritable_outputs(cpu, tmp_path, inputs, name, cause):
    assert f"{name}: cannot write: {cause}" in refusal(cpu, JOIN, *inputs, "-o", name, cwd=tmp_path)


def test_a_closed_standard_output_is_an_error(cpu):
    error = refusal(cpu, SUMS[0], "-", "/dev/null", input="", preexec_fn=lambda: os.close(1))
    assert "standard output: cannot write" in error


@pytest.mark.parametrize("command", COMMANDS)
def test_json_describes_the_result(target, tmp_path, inputs, command):
    wanted = expected(command, ARRAYS)
    line = target.json(command, *inputs, "-o", tmp_path / "out.npy")
    assert line["device"]["kind"] == target.kind
    assert (line["status"], line["inputs"], line["format"]) == (0, 2, "npy")
    assert (line["type"], tuple(line["shape"]), line["bytes"]) == (
        "f64",
        wanted.shape,
        wanted.nbytes,
    )
    assert_same(np.load(line["output"]), wanted)


def test_json_without_an_output_replaces_the_text(cpu, inputs):
    done = cpu.run(SUMS[0], "--json", *inputs)
    assert json.loads(done.stdout)["shape"] == [2, 3]
    assert "only if -o names a file" in done.stderr


def test_names_stay_text(cpu, tmp_path, inputs):
    name = os.fsdecode(b"caf\xe9\n.npy")
    assert cpu.json(JOIN, *inputs, "-o", name, cwd=tmp_path)["output"] == r"caf\xe9\x0a.npy"
    assert cpu.json(JOIN, name, status=3)["error"].startswith(r"caf\xe9\x0a.npy: No such")
