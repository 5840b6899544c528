"""The .npy and raw formats, and the flags that choose a format."""

import bz2
import gzip
import lzma
import os
import struct

import numpy as np
import pytest
from arrays import (
    COMMANDS,
    JOIN,
    SUMS,
    TYPES,
    assert_same,
    expected,
    npy_bytes,
    pipes,
    random_array,
    refusal,
    result,
    save,
)

THREE = np.array([1, 2, 3], "<i2")


def with_header(header, data=b"\1\0\2\0\3\0"):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def with_fields(descr="'<i2'", order="False", shape="(3,)"):
    return with_header(f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n")


@pytest.mark.parametrize(
    "content",
    [
        *(npy_bytes(THREE, (major, 0)) for major in (1, 2, 3)),
        with_fields(shape="(3L,)"),
        with_fields(order="True"),
        with_header('{"shape":( 3 , ),"fortran_order":False,\n"descr":"<i2"}'),
    ],
    ids=["1.0", "2.0", "3.0", "Python 2", "Fortran vector", "another writer"],
)
def test_headers(cpu, tmp_path, content):
    (tmp_path / "any name").write_bytes(content)
    assert_same(result(cpu, JOIN, tmp_path, tmp_path / "any name"), THREE)


REFUSED = [
    (npy_bytes(np.array([{}, []], object)), "pickled"),
    (npy_bytes(np.zeros(2, "i4,f4")), "structured"),
    (npy_bytes(np.array(["text"])), "strings"),
    (npy_bytes(np.array([b"bytes"])), "strings"),
    (npy_bytes(np.zeros(2, "M8[s]")), "dates"),
    (with_fields(descr="'<f16'"), "wider than 64 bits"),
    (with_fields(descr="''"), "unknown type"),
    (with_fields(shape="(4,)"), "cut short: i16 of shape (4,) needs 8 bytes"),
    (with_fields(shape=f"({1 << 50},)"), "cut short"),
    (with_fields(shape=f"({1 << 25}, {1 << 25})", order="True"), "cut short"),
    (with_fields(shape=f"({1 << 32}, {1 << 32})"), "limit of 2^58"),
    (with_fields(shape=f"(0, {1 << 70})"), "limit of 2^58"),
    (with_fields(shape=str((1,) * 65)), "limit of 64 axes"),
    (with_fields(shape="(-3,)"), "damaged at '-3,)"),
    (with_fields(shape="(1 3)"), "damaged"),
    (with_fields(order="1"), "damaged"),
    (with_header("{'descr': '<i2', 'shape': (3,)}"), "lacks 'fortran_order'"),
    (with_header("{'descr': '<i2', 'units': 'm'}"), "unknown key 'units'"),
    (with_header("{'descr': '<i2"), "damaged"),
    (b"\x93NUMPY\2\0\xff\xff\xff\xff", "past the limit of 65535"),
    (b"\x93NUMPY\4\0\0\0", "version 4.0"),
    (npy_bytes(THREE)[:7], "cut short within"),
    (npy_bytes(THREE)[:70], "cut short within"),
    (b"PK\3\4\x14\0\0\0", ".npz"),
    (gzip.compress(b"1\n"), "zcat"),
]


@pytest.mark.parametrize("command", [JOIN, SUMS[0]])
@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refusals_from_files_and_pipes(cpu, tmp_path, command, content, cause):
    path, out = tmp_path / "bad", tmp_path / "out.npy"
    path.write_bytes(content)
    assert cause in refusal(cpu, command, path, path, "-o", out).split(f"{path}: ")[1]
    with pipes(content, content) as (names, options):
        assert cause in refusal(cpu, command, *names, "-o", out, **options)
    assert os.listdir(tmp_path) == ["bad"]


SAFETENSORS = struct.pack("<Q", 8) + b'{"a":{}}'


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a", b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        ("a", b"PAR1\x15\4\x15\0", "Parquet"),
        ("a", SAFETENSORS, "safetensors"),
        ("a", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "spreadsheet"),
        ("a", b"PK\3\4\x14\0", ".xlsx"),
        ("a", bz2.compress(b"1"), "bzcat"),
        ("a", lzma.compress(b"1"), "xzcat"),
        ("a", "1\n".encode("utf-16"), "UTF-16"),
        ("a.h5", bytes(512) + b"\x89HDF", "HDF5"),
    ],
    ids=range(9),
)
def test_other_formats_are_named_and_not_sent_to_raw(cpu, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    error = refusal(cpu, JOIN, name, cwd=tmp_path)
    assert cause in error
    assert "--raw" not in error


def test_a_name_or_a_title_makes_no_other_format(cpu, tmp_path):
    (tmp_path / "a.parquet").write_text("PAR1 PAR2\n1 2\n")
    assert cpu.run(JOIN, tmp_path / "a.parquet").stdout == "1 2\n"


def test_another_format_read_as_raw_is_pointed_out(cpu):
    done = cpu.run(JOIN, "-", "--raw", "--type=u64", input=SAFETENSORS, text=False)
    assert done.stdout.startswith(b"8\n")
    assert b"seems to be a safetensors file" in done.stderr


@pytest.mark.parametrize("descr", ["'<V2'", "'|V2'"])
def test_bfloat16_in_an_npy_file(cpu, tmp_path, descr):
    path = tmp_path / "a.npy"
    path.write_bytes(with_fields(descr, shape="(2,)")[:-6] + struct.pack("<2H", 0x3FC0, 0x4020))
    assert "if they are bfloat16, use --type bf16" in refusal(cpu, JOIN, path)
    assert cpu.run(JOIN, path, "--type=bf16").stdout == "1.5\n2.5\n"
    assert cpu.run(SUMS[0], path, path, "--type=bf16").stdout == "3.0\n5.0\n"


def test_an_npy_file_of_no_bytes_is_not_empty_text(cpu, tmp_path):
    (tmp_path / "shard.npy").touch()
    assert "cut short" in refusal(cpu, JOIN, tmp_path / "shard.npy")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_second_array_in_a_file_is_pointed_out(cpu, tmp_path, command):
    (tmp_path / "two").write_bytes(npy_bytes(THREE) * 2)
    done = cpu.run(command, tmp_path / "two", *save(tmp_path, [THREE]))
    assert done.stdout.split() == [str(n) for n in expected(command, [THREE, THREE])]
    assert "two: ignored what follows the first array" in done.stderr


@pytest.mark.parametrize("name", TYPES)
def test_raw_files(cpu, tmp_path, name):
    arrays = [random_array(i, (1001,), TYPES[name]) for i in range(2)]
    paths = [tmp_path / "a", tmp_path / "b"]
    for path, array in zip(paths, arrays, strict=True):
        array.tofile(path)
    for command in COMMANDS:
        cpu.run(command, "--raw", "--type", name, *paths, "-o", tmp_path / "out")
        assert_same(np.fromfile(tmp_path / "out", TYPES[name]), expected(command, arrays))


@pytest.mark.parametrize("command", SUMS)
def test_bf16_rounds_ties_to_even(target, tmp_path, command):
    one, half_a_step = 0x3F80, 0x3B80
    np.array([one, one + 1], "u2").tofile(tmp_path / "a")
    np.array([half_a_step] * 2, "u2").tofile(tmp_path / "b")
    target.run(command, "--raw", "--type=bf16", "a", "b", "-o", "out.bin", cwd=tmp_path)
    assert np.fromfile(tmp_path / "out.bin", "u2").tolist() == [one, one + 2]


def test_raw_refusals(cpu, tmp_path):
    (tmp_path / "a").write_bytes(bytes(6))
    bf16 = ["--raw", "--type=bf16", tmp_path / "a"]
    assert "6 bytes are not a whole" in refusal(cpu, JOIN, "--raw", "--type=f32", tmp_path / "a")
    assert "no bf16" in refusal(cpu, JOIN, *bf16, "-o", tmp_path / "out.npy")
    assert "i16 cannot be joined" in refusal(cpu, JOIN, "-q", *bf16, *save(tmp_path, [THREE]))


def test_content_decides_the_input_format_even_with_raw(cpu, tmp_path):
    THREE.astype("f4").tofile(tmp_path / "a")
    inputs = ["--raw", "--type=f32", tmp_path / "a", *save(tmp_path, [THREE])]
    done = cpu.run(SUMS[0], *inputs)
    assert done.stdout == "2.0\n4.0\n6.0\n"
    assert "0.npy: is read as i16" in done.stderr


@pytest.mark.parametrize(
    ("name", "flags", "content"),
    [
        ("out.NPY", [], npy_bytes(THREE)),
        ("out.raw", [], THREE.tobytes()),
        ("out", [], b"1\n2\n3\n"),
        ("out.npy", ["--format=text"], b"1\n2\n3\n"),
        ("out.txt", ["--format=raw"], THREE.tobytes()),
        ("out.npz", ["--format=npy"], npy_bytes(THREE)),
    ],
    ids=range(6),
)
def test_the_output_format_follows_the_flag_or_else_the_name(cpu, tmp_path, name, flags, content):
    cpu.run(JOIN, *save(tmp_path, [THREE]), *flags, "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o out.npy", "need input files"),
        ("--decimal-comma", "need input files"),
        ("--raw a", "--raw needs --type"),
        ("--raw --type u8 --separator tab a", "for text"),
        ("--type float a", "i8 i16"),
        ("--format csv a", "npy, raw or text"),
        ("--separator e a", "--separator takes"),
        ("--json -o - a", "cannot share"),
        ("--json -o /dev/stdout a", "cannot share"),
        ("-o out.npz a", ".npz"),
        *(
            (f"-o out.csv.{suffix} a", f"a .{suffix} file cannot be written")
            for suffix in ("gz", "XLSX", "h5", "parquet", "safetensors", "zst", "pt")
        ),
        ("--header", "need input files"),
        ("--raw --type u8 --missing 0 a", "for text"),
        ("--missing none a", "--missing takes a number"),
        ("--columns 1,,2 a", "--columns takes"),
        ("- /dev/stdin", "only once"),
    ],
)
def test_bad_usage(cpu, arguments, cause):
    assert cause in refusal(cpu, JOIN, *arguments.split(), status=2)
