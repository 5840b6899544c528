"""Missing cells, empty rows, comments that may be data, and numbers that do not fit."""

import numpy as np
import pytest
from arrays import COMMANDS, JOIN, expected, save
from numpy import inf, nan
from tables import check, refuse

SHEET = "1;10\n#NV;20\n3;30\n#WERT!;40\n#SPILL!;50\n#####;60\n7;70\n"


@pytest.mark.parametrize(
    ("text", "line", "wanted"),
    [
        (SHEET, 2, [[1, 10], [nan, 20], [3, 30], [nan, 40], [nan, 50], [nan, 60], [7, 70]]),
        ("a\tb\tc\n1\t\t3\n4\t5\t\n", 2, [[1, nan, 3], [4, 5, nan]]),
        ('"x","y"\n1.5,2\n3.5,NA\n', 3, [[1.5, 2], [3.5, nan]]),
        ("x,y\n1,NA\n2,NA\n3,4\n", 2, [[1, nan], [2, nan], [3, 4]]),
        ("NA NA\nNone 1\n2 3\n", 1, [[nan, nan], [nan, 1], [2, 3]]),
        ("#####;1\n2;3\n", 1, [[nan, 1], [2, 3]]),
        ("1;#####\n2;3\n", 1, [[1, nan], [2, 3]]),
        ("#NV 1\n2 #DIV/0!\n", 1, [[nan, 1], [2, nan]]),
        (",2.5,3\n4,5,6\n", 1, [[nan, 2.5, 3], [4, 5, 6]]),
        ("1.5,2,\n4,5,6\n", 1, [[1.5, 2, nan], [4, 5, 6]]),
        ("x,y,\n1.5,,\n3,4,\n", 2, [[1.5, nan], [3, 4]]),
        ('x\n""\n3\n', 2, [nan, 3]),
        ("x,y\nNA,NA\n", 2, [[nan, nan]]),
    ],
)
def test_a_missing_cell_needs_a_value(cpu, tmp_path, text, line, wanted):
    error = refuse(cpu, tmp_path, text)
    assert f"line {line}: " in error
    assert "--missing" in error
    assert "--separator" not in error
    assert "start it with #" not in error
    check(cpu, tmp_path, text, "--missing nan", wanted)


WORDS = [
    *["NA", "n/a", "<NA>", "None", "NULL", "\\N", "-", "?", '"NA"', "Err:502", "Fehler:522"],
    *["#N/A", "#N/A N/A", "#DIV/0!", "#NAME?", "#CALC!", "#GETTING_DATA", "#BEZUG!", "#N/B"],
    *["#DEEL/0!", "#¡VALOR!", "#¿NOMBRE?", "#N/D!", "#I/T", "#PUUTTUU!", "#VÄRDEFEL!", "#YOK"],
    *["#HIÁNYZIK", "#NENÍ_K_DISPOZICI", "#DĚLENÍ_NULOU!", "#\u041d/\u0414", "#ЧИСЛ\u041e!"],
]


@pytest.mark.parametrize("separator", ",;\t")
def test_every_way_to_say_missing(cpu, tmp_path, separator):
    text = "".join(f"{word}{separator}1\r\n2{separator}{word}\r\n" for word in WORDS)
    assert not check(cpu, tmp_path, text, "--missing -9", [[-9, 1], [2, -9]] * len(WORDS))


def test_the_missing_value_has_the_tables_type(cpu, tmp_path):
    check(cpu, tmp_path, "1\nNA\nnan\n", "--missing 0", [1, 0, nan])
    check(cpu, tmp_path, "1\nNA\n", "--missing 255 --type u8", np.array([1, 255], "u1"))
    assert "line 2: 'nan' does not fit" in refuse(cpu, tmp_path, "1\nNA", "--missing nan --type u8")


@pytest.mark.parametrize("text", ["1\n2x\n", "1,2.5\n3\n", "1\nnothing\n"])
def test_damage_is_not_missing(cpu, tmp_path, text):
    assert "line 2: " in refuse(cpu, tmp_path, text, "--missing nan")


@pytest.mark.parametrize(
    ("text", "where", "wanted"),
    [
        ("1.5,10.0\n,\n3.5,30.0\n", "line 2", [[1.5, 10], [nan, nan], [3.5, 30]]),
        (";\n1.5;2\n;\n", "line 1 and 1 more", [[nan, nan], [1.5, 2], [nan, nan]]),
        ('x\ty\n""\t""\n1.5\t2\n', "line 2", [[nan, nan], [1.5, 2]]),
        ("1.5\n\n\n2\n\n", "line 2 and 1 more", [1.5, nan, nan, 2]),
    ],
)
def test_an_empty_row_is_named_or_filled(cpu, tmp_path, text, where, wanted):
    kept = [row for row in wanted if not np.isnan(row).all()]
    assert f"{where}: skipped as an empty row" in check(cpu, tmp_path, text, "", kept)[0]
    assert "empty row" not in str(check(cpu, tmp_path, text, "--missing nan", wanted))


@pytest.mark.parametrize(
    "text",
    [
        "\n1.5 2\n\n\n3 4\n\n",
        "1.5 2\r\r\n3 4\r\r\n",
        "#####\n1.5 2\n#####\n#END\n### 5 6 7\n3 4 ###\n",
        "1.5 2\n#step 100\n#--- 7\n3 4\n",
        "#T/K\tP/Pa\n1.5\t2\n3\t4\n",
        "#####,,\n1.5,2\n#TODO\n#IMPORTANT! keep this\n#I/O was slow\n3,4\n",
        '1.5 2 # it\'s "open\n#5 6\n3 4 #"\n',
    ],
)
def test_plain_comments_and_empty_lines_get_no_note(cpu, tmp_path, text):
    assert not check(cpu, tmp_path, text, "", [[1.5, 2], [3, 4]])


@pytest.mark.parametrize(
    ("text", "flags", "wanted"),
    [
        ("1;2\n#FOO;5\n3;4\n", "", [[1, 2], [3, 4]]),
        ("1 2\n#CHECK!\n3 4\n", "", [[1, 2], [3, 4]]),
        ("1\n#####\n3\n", "", [1, 3]),
        ("1\n2#5\n", "", [1, 2]),
        ("1;2;\n3;4;#ff0000\n", "", [[1, 2], [3, 4]]),
        ("a,1.5\n#7,2.5,x\n", "--columns 2", [1.5]),
    ],
)
def test_a_comment_that_may_be_data_is_refused(cpu, tmp_path, text, flags, wanted):
    assert "line 2: what follows # may be data" in refuse(cpu, tmp_path, text, flags)
    if "--columns" not in flags:
        assert not check(cpu, tmp_path, text.replace("#", "# ", 1), flags, wanted)


@pytest.mark.parametrize(
    ("text", "flags", "wanted"),
    [
        (
            "0 2.5\n1 1.#INF00\n2 -1.#IND00\n3 1.#QNAN0\n4 -1.#INF00\n",
            "",
            [[0, 2.5], [1, inf], [2, nan], [3, nan], [4, -inf]],
        ),
        ("1.#INF\n-1.#INF00e+000\n1.#SNAN\n-nan(ind)\n1.# one\n", "", [inf, -inf, nan, nan, 1]),
        ("1,#INF00;2,5\n", "--decimal-comma", [[inf, 2.5]]),
        (
            "   1.500000E+00   2.500000-120\n   1.000000+150   6.000000E+00\n",
            "",
            [[1.5, 2.5e-120], [1e150, 6]],
        ),
        ("-.1234567890123456789012-100\n", "", [-0.1234567890123456789012e-100]),
    ],
)
def test_what_older_compilers_wrote(cpu, tmp_path, text, flags, wanted):
    assert not check(cpu, tmp_path, text, flags, wanted)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-1.500E+00-2.250E+00\n 2.500E+00 3.500E+00\n", "line 1: '-1.500E+00-2.250E+00' is not"),
        ("x y z\n1 2.5-3.5\n4.5-5.5-6.5\n1 2 3\n", "line 2: '2.5-3.5' is not"),
        ("100.000200.000\n1 2\n", "line 1: '100.000200.000' is not"),
        ("1.0 *****\n2.0 *****\n3.0 4.0\n", "line 1: '*****' is not"),
        ("x,y\n1,about 2\n3,4\n", "line 2: 'about 2' is not"),
        ("2.5\n-1.#J\n", "line 2: '-1.#J' is not"),
        ("2.5\n1.5-12\n", "line 2: '1.5-12' is not"),
        ("2.5\n100-200\n", "line 2: '100-200' is not"),
        ("10 200,5\n11 400,25\n", "line 1: '200,5' has a decimal comma; use --decimal-comma"),
        (f"{2**64}\n", "does not fit i64 or u64"),
    ],
)
def test_the_first_damage_is_named_and_no_advice_drops_it(cpu, tmp_path, text, cause):
    error = refuse(cpu, tmp_path, text)
    assert cause in error
    assert "start it with #" not in error


@pytest.mark.parametrize("title", ["2024-01-15", "15.01.2024", "1.1.2024-31.12.2024", "None"])
def test_titles_that_resemble_data(cpu, tmp_path, title):
    (note,) = check(cpu, tmp_path, f"{title}\n1.5 2 3\n", "", [[1.5, 2, 3]])
    assert note.endswith(f"skipped as a title: {title}")


@pytest.mark.parametrize(
    "lines",
    [
        *[">250;>250", "<0.5;< 0.5", "≤1;≥2", "~1;~2", "€5;£6", "'1;'2", "\uff11;\uff12", "ND;ND"],
        *[">250;", "5%;", ">250;ND", "ND;>250", "x;y\n;>250", "x;y\n<1;<1", "x;y\n1;oops\nno;way"],
    ],
)
def test_a_first_row_of_limits_and_the_like_is_no_title(cpu, tmp_path, lines):
    line = 2 if "\n" in lines else 1
    assert f"line {line}: " in refuse(cpu, tmp_path, f"{lines}\n12.5;40\n")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("about 1.5\n2.5\n", 1),
        ("12 kg\n2.5\n", 1),
        ("flow\nabout 15\n2.5\n", 2),
        ("flow\n\uff11.\uff15\n2.5\n", 2),
        ("x y\noops 3\n1 2\n", 2),
        ("x,y,z\noops,2,\n1,2,3\n", 2),
    ],
)
def test_a_first_row_with_a_remark_is_no_title(cpu, tmp_path, text, line):
    assert f"line {line}: " in refuse(cpu, tmp_path, text)


@pytest.mark.parametrize(
    "lines",
    [
        "Run 3",
        "2024 results,",
        "_1,_2",
        "µ1,é2",
        "x,y\n1/s,m",
        "x,y\nm,m",
        "Gain,1.5\nx,y",
        "---,---",
    ],
)
def test_titles_and_headers_with_digits(cpu, tmp_path, lines):
    check(cpu, tmp_path, f"{lines}\n1.5,2\n", "", [[1.5, 2]])


BIG = 1700000000123456789


@pytest.mark.parametrize(
    ("text", "flags", "wanted", "note"),
    [
        (f"{BIG},0.5\n{BIG + 1},0.75\n", "", [[float(BIG), 0.5], [float(BIG), 0.75]], "line 1: an"),
        (f"0.5\n{-BIG}\n", "", [0.5, -float(BIG)], "line 2: an integer is rounded"),
        (f"1\n2\n{2**53 + 1}\n3\n.5\n", "", [1, 2, 2.0**53, 3, 0.5], "line 3: an integer is"),
        (f".5\n{10**30}\n", "", [0.5, 1e30], "line 2: an integer is rounded"),
        ("1\n2049\n", "--type f16", np.array([1, 2048], "f2"), "line 2: an integer is rounded"),
        ("1\n1e-9\n", "--type f16", np.array([1, 0], "f2"), "line 2: a number is too small"),
        (f"{2**60}\n0.1\n0.0\n", "", [2.0**60, 0.1, 0], None),
        (f"{BIG}\n", "", [BIG], None),
    ],
)
def test_a_number_that_the_type_changes_is_named(cpu, tmp_path, text, flags, wanted, note):
    notes = check(cpu, tmp_path, text, flags, wanted)
    assert [note in line for line in notes] == [True] * bool(note)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("value", [BIG, -BIG, -(2**60)])
def test_an_integer_that_another_input_rounds_is_named(cpu, tmp_path, command, value):
    arrays = [np.array([value]), np.array([0.5])]
    done = cpu.run(command, *save(tmp_path, arrays))
    assert [float(line) for line in done.stdout.split()] == expected(command, arrays).tolist()
    assert ("are rounded" in done.stderr) == (abs(value) == BIG)


def test_more_empty_rows_than_memory_holds_above_the_first(cpu):
    done = cpu.run(JOIN, "-", input=",\n" * 600_000 + "1.5,2\n")
    assert done.stdout == "1.5 2.0\n"
    assert "line 1: skipped up to line" in done.stderr
