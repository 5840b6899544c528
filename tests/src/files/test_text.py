"""Text and CSV, as people and their programs write them."""

from decimal import Decimal

import numpy as np
import pytest
from arrays import (
    COMMANDS,
    JOIN,
    SUMS,
    TYPES,
    assert_same,
    expected,
    random_array,
    refusal,
    result,
    save,
)

TABLE = np.array([[1.5, -2, 3], [4, 5, 6000]])


@pytest.fixture
def read(cpu, tmp_path):
    def read(text, *flags):
        (tmp_path / "in").write_bytes(text.encode())
        return result(cpu, JOIN, tmp_path, tmp_path / "in", *flags)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 3\n4 5 6000\n",
        "  1.5   -2 \t 3  \n4 5 6000",
        "1.5\t-2\t3\r\n4\t5\t6000\r\n",
        "1.5,-2,3\r4,5,6000\r",
        "1.5, -2, 3,\n4,\t5, 6000,\n",
        "\ufeff1.5;-2;3\n\ufeff4;5;6000\n",
        '"1.5","-2"," 3 "\n"4","5","6000"\n',
        '"1.5" "-2" "3"\n4 5 6000\n',
        "\n,,\n1.5,-2,3\n , ,\n\n4,5,6000\n,,\n",
        ";;;\n;1.5;-2;3\n;4;5;6000\n",
        "# a comment; with, separators\n1.5 -2 3 # more\n#\n4 5 6000\n",
        "Results for run 7\n\nx,y,z\n1.5,-2,3\n4,5,6000\n",
        "2024 results;;\nsep=;\n1.5;-2;3\n4;5;6000\n",
        "id,x,y\n-,m,s\n1.5,-2,3\n4,5,6000\n",
        "Run 3 results\n1.5 -2 3\n4 5 6000\n",
        "+.15E1 -2. 003\n0.4d1 50e-1 6.0D+03\n",
        "1.5;\u22122;\u00a03\n4;5\u00a0;6000\n",
    ],
)
def test_spellings_of_one_table(read, text):
    assert_same(read(text), TABLE)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("1,5;-2;3\n4;5;6000\n", "--decimal-comma"),
        ("1,5 -2 3\n4 5 6,0E3\n", "--decimal-comma"),
        ("1,5;-2;3\n4;5;6.000,00\n", "--decimal-comma"),
        ("1,5\t-2\t3\n4\t5\t6\u202f000\n", "--decimal-comma"),
        ('"1,5",-2,3\n4,5,6000\n', "--decimal-comma --separator=,"),
        ('1.5,-2,3\n4,5,"6,000"\n', "--decimal-point"),
        ("1.5;-2;3\n4;5;6'000.0\n", "--decimal-point"),
        ("1.5|-2|3\n4|5|6000\n", "--separator=|"),
        ("1.5\t\t-2\t3\n4\t5\t6000\n", "--separator=blank"),
    ],
)
def test_spellings_that_need_a_flag(read, text, flags):
    assert_same(read(text, *flags.split()), TABLE)


@pytest.mark.parametrize(
    ("text", "flags", "wanted"),
    [
        ("1\n2\n3\n", "", [1, 2, 3]),
        ("1 2 3", "", [[1, 2, 3]]),
        ("7", "", [7]),
        ("# nothing\n", "", np.zeros(0, "i8")),
        ("1\nNaN\n-inf\nInfinity\n", "", [1, np.nan, -np.inf, np.inf]),
        ("1\n2.0\n", "", [1.0, 2.0]),
        ("-0\n1\n", "", [0, 1]),
        ("-0\n1.5\n", "", [-0.0, 1.5]),
        (f"{-(2**63)}\n{2**63 - 1}\n", "", [-(2**63), 2**63 - 1]),
        (f"{-(2**63)}\n-0\n.5\n", "", [-(2.0**63), -0.0, 0.5]),
        (f"{10**30}\n.5\n", "", [1e30, 0.5]),
        (f"{2**64 - 1}\n", "--type=u64", np.array([2**64 - 1], "u8")),
        ("1.234567890123456789e+18\n", "--type=i64", [1234567890123456789]),
        ("-1.280000000000000000e+02\n127\n", "--type=i8", np.array([-128, 127], "i1")),
        ("1e-400\n0e999999999999999999999\n", "", [0.0, 0.0]),
        ("1,5\n2,25\n", "--separator=comma", [[1, 5], [2, 25]]),
        ("1,5\n2,25\n", "--decimal-comma", [1.5, 2.25]),
        ("x,y\n1,5\n2,25\n", "", [[1, 5], [2, 25]]),
        ("1,5\n2,-25\n", "", [[1, 5], [2, -25]]),
        ("1;20\n2;3.000\n", "--decimal-comma", [[1, 20], [2, 3000]]),
        ("1;20\n2;3.250\n", "--decimal-point", [[1, 20], [2, 3.25]]),
        ("1\t1.125\n2\t3.250\n", "", [[1, 1.125], [2, 3.25]]),
        ("1;0.125\n2;3.250\n", "", [[1, 0.125], [2, 3.25]]),
        ("1,20\n2,3.250\n", "--separator=comma", [[1, 20], [2, 3.25]]),
        ("1,234\n5\n", "--separator=none --decimal-point", [1234, 5]),
    ],
)
def test_types_and_shapes(read, text, flags, wanted):
    assert_same(read(text, *flags.split()), np.array(wanted))


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("1,5;2\n", "", "line 1: '1,5' has a decimal comma; use --decimal-comma"),
        ("1,5 2,5\n", "", "line 1: '1,5' has a decimal comma"),
        ("1\n2,5\n", "", "line 2: '2,5' has a decimal comma"),
        ("price\n1,5\n2,25\n", "", "line 2: '1,5' is ambiguous"),
        ("1,234,567\n2,345,678.5\n", "", "line 1: '1,234,567' is ambiguous"),
        ("1 234,5\n2 345,6\n", "--decimal-comma", "line 1: '1 234,5' is ambiguous"),
        ("1;1,234\n", "", "line 1: '1,234' has a decimal comma (use --decimal-comma) or a thou"),
        ('1,"1,234.5"\n', "", "line 1: '1,234.5' has a thousands mark"),
        ("1;1 234\n", "", "line 1: '1 234' has a thousands mark"),
        ("id;n\n1;20\n2;3.000\n", "", "line 3: every point may be a thousands mark"),
        ("1\t20\n2\t3.000\n", "", "line 2: every point may be a thousands mark"),
        ("1;NA\n2;3.000\n", "--missing=nan", "line 2: every point may be a thousands mark"),
        ("1,5;2.5\n", "--decimal-comma", "line 1: '2.5' has a decimal point"),
        ("1,2,3\n4,,6\n", "", "line 2: cell 2 is empty"),
        ("1,2,3\n4,5,\n", "", "line 2: cell 3 is empty"),
        ("1,2,3\n,5,6\n", "", "line 2: cell 1 is empty"),
        (",2,3\n4,5,6\n", "", "line 1: cell 1 is empty"),
        ("1\t\t3\n4\t5\t\n", "", "line 1: cell 2 is empty"),
        ('1\n""\n3\n', "", "line 2: cell 1 is empty"),
        ("1 2\r\n\r\n3\r\n", "", "line 3: the row is ragged: it has 1 number, and line 1 has 2"),
        ("1\n2\nTotal\n", "", "line 3: 'Total' is not a number"),
        ("1\n0x10\n", "", "line 2: '0x10' is not a number"),
        ("1\n1e\n", "", "line 2: '1e' is not a number"),
        ("1\n#N/A\n3\n", "", "line 2: '#N/A' is not a number"),
        ("1,2x,3\n4,5,6\n", "", "line 1: '2x' is not a number; if the line is a title"),
        ("1 2 checked\n3 4\n", "", "line 1: 'checked' is not a number; if the line is a title"),
        ("x\nNA\n1\n", "", "line 2: 'NA' is not a number; give such cells a value"),
        ("a,1\nb,2\n", "", "line 1: 'a' is not a number, and none of the first 2 lines"),
        ("x,y\n1,ok\n2,ok\n", "", "line 2: 'ok' is not a number, and none"),
        ("about 1\t2\n3\t4\n", "", "line 1: 'about 1' is not a number; if the line is a title"),
        ("x,y,z\n1,2,\n4,5,\n", "", "line 2: cell 3 is empty"),
        (f"1\n{2**63}\n", "", "line 2: an integer does not fit i64; use --type u64"),
        ("1e999\n", "", "line 1: '1e999' does not fit f64"),
        ("65520\n", "--type=f16", "line 1: '65520' does not fit f16"),
        ("128\n", "--type=i8", "line 1: '128' does not fit i8"),
        ("-1\n", "--type=u64", "line 1: '-1' does not fit u64"),
        (f"{2**64}\n", "--type=u64", "does not fit u64"),
        ("1.5\n", "--type=i32", "line 1: '1.5' does not fit i32"),
        ("nan\n", "--type=i32", "line 1: 'nan' does not fit i32"),
        pytest.param("x\n" * 1001 + "1\n", "", "none of the first 1001 lines", id="titles"),
        pytest.param("1" * 513 + "\n1\n", "", "line 1: a cell is longer", id="long"),
        pytest.param("1" * 1_000_000, "", "line 1: a cell is longer", id="endless"),
        ("1\0\n\0", "", "NUL bytes, so it is UTF-16"),
    ],
)
def test_refusals_name_the_line_and_the_cause(cpu, text, flags, cause):
    error = refusal(cpu, JOIN, "-", *flags.split(), input=text)
    assert "standard input: " in error
    assert cause in error


def test_skipped_titles_are_named(cpu):
    done = cpu.run(JOIN, "-", input="My title\n# note\nx y\n1 2\n")
    assert done.stdout == "1 2\n"
    assert done.stderr.splitlines() == [
        "gpu-grow: standard input: line 1: skipped as a title: My title",
        "gpu-grow: standard input: line 3: skipped as a title: x y",
    ]


@pytest.mark.parametrize("separator", [" ", ", ", "\t", "\r\n"])
def test_lines_longer_than_the_buffer(read, separator):
    long = "words " * 100_000
    row = separator.join(map(str, range(200_000)))
    found = read(f"{long}\n#{long}\n{row} #{long}\n{row}")
    assert_same(found.ravel(), np.tile(np.arange(200_000), 2))
    assert len(found) == (400_000 if separator == "\r\n" else 2)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_late_fraction_turns_the_integers_into_floats(target, tmp_path, command):
    (tmp_path / "a").write_text("\n".join(["-0", *map(str, range(2**53, 2**53 + 30_000)), ".5"]))
    (tmp_path / "b").write_text("\n".join(map(str, range(30_002))))
    arrays = [np.arange(30_002), np.loadtxt(tmp_path / "a")]
    found = result(target, command, tmp_path, tmp_path / "b", tmp_path / "a")
    assert_same(found, expected(command, arrays))


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
def test_decimals_round_as_in_numpy(read, tmp_path, name):
    rng = np.random.default_rng(1)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-30, 4, 3000)
    halves = np.arange(0x7BFF, dtype="u2").view("f2").astype("f8")
    ties = (halves[:-1] + halves[1:]) / 2
    lines = [form % v for form in ("%.18e", "%g", "%.16g", "%.40f", "%.3f") for v in values]
    found = read("\n".join([*lines, *map(str, ties)]), "--type", name)
    assert_same(found, np.loadtxt(tmp_path / "in").astype(TYPES[name]))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_doubles_just_beside_a_tie_are_rounded_once(cpu, name):
    """As f32, each of them would be on the tie."""
    sizes = np.arange(0x7C00 if name == "f16" else 0x7F80, dtype="u2")
    values = sizes.view("f2") if name == "f16" else (sizes.astype("u4") << 16).view("f4")
    ties = (values[:-1].astype("f8") + values[1:]) / 2
    doubles = np.concatenate([np.nextafter(ties, 0), ties, -np.nextafter(ties, np.inf)])
    text = "\n".join(map(repr, doubles.tolist())).encode()
    done = cpu.run(JOIN, "-", "--format=raw", "--type", name, input=text, text=False)
    wanted = np.concatenate([sizes[:-1], sizes[1:] & ~np.uint16(1), sizes[1:] | 0x8000])
    assert_same(np.frombuffer(done.stdout, "u2"), wanted)


def test_decimals_beside_the_middle_between_two_doubles(read):
    """Rounding twice, first to a longer type, gets some of these wrong."""
    values = np.random.default_rng(1).lognormal(0, 5, 5000)
    middles = [(Decimal(v) + Decimal(np.nextafter(v, 0))) / 2 for v in values]
    lines = [f"{middle:.18e}" for middle in middles]
    assert_same(read("\n".join(lines)), np.array([float(line) for line in lines]))


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("suffix", ["txt", "csv", "tsv"])
def test_text_output_reads_back(cpu, tmp_path, name, suffix):
    array = random_array(1, (12_000, 3), TYPES[name], "F")
    path = tmp_path / f"out.{suffix}"
    cpu.run(SUMS[1], *save(tmp_path, [array, array]), "-o", path)
    wanted = expected(SUMS[1], [array, array])
    assert_same(result(cpu, JOIN, tmp_path, path, "--type", name), wanted)
    delimiter = {"txt": " ", "csv": ",", "tsv": "\t"}[suffix]
    assert_same(np.loadtxt(path, TYPES[name], delimiter=delimiter), wanted)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_every_16_bit_float_reads_back(cpu, tmp_path, name):
    sizes = np.arange(0x7C01 if name == "f16" else 0x7F81, dtype="u2")
    bits = np.concatenate([sizes, sizes | 0x8000]).tobytes()
    text = cpu.run(JOIN, "-", "--raw", "--type", name, input=bits, text=False).stdout
    assert cpu.run(JOIN, "-", "--format=raw", "--type", name, input=text, text=False).stdout == bits


@pytest.mark.parametrize("rows", [[[1, 5], [2, 25]], [[1, 234, 567]], [[1.0, -0.0]]], ids=str)
def test_our_own_csv_needs_no_flags(cpu, tmp_path, rows):
    cpu.run(JOIN, *save(tmp_path, [np.array(rows)]), "-o", tmp_path / "out.csv")
    assert_same(result(cpu, JOIN, tmp_path, tmp_path / "out.csv"), np.array(rows))


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.array([0.1, 1e20, 16777216], "f4"), "0.1\n1e+20\n16777216.0\n"),
        (np.arange(8).reshape(2, 2, 2), "0 1\n2 3\n4 5\n6 7\n"),
        (np.array([True, False]), "1\n0\n"),
        (np.array([1 - 2.5j]), "1.0-2.5j\n"),
    ],
)
def test_what_text_output_looks_like(cpu, tmp_path, array, text):
    env = {"LC_ALL": "de_DE.UTF-8"}
    assert cpu.run(JOIN, *save(tmp_path, [array]), env=env).stdout == text


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_long_column_of_integers(read, cpu, tmp_path, end):
    random = np.random.default_rng(5)
    column = random.integers(-(2**63), 2**63, 60000) >> random.integers(0, 64, 60000)
    text = "".join(f"{value}{end}" for value in column)
    assert_same(read(text), column)
    assert_same(read(f"{text}-0{end}7"), np.append(column, [0, 7]))
    assert_same(read(f"{text}0.5{end}7{end}"), np.append(column, [0.5, 7]))
    (tmp_path / "bad").write_bytes(f"{text}12x{end}".encode())
    assert "line 60001: '12x'" in cpu.run(JOIN, tmp_path / "bad", status=3).stderr
