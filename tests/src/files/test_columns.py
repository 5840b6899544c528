"""--columns picks by name or number, and the others may hold anything."""

import numpy as np
import pytest
from arrays import JOIN, SUMS, save
from tables import check, refuse

LABELS = "name,x,y\nfirst,1.5,2\nsecond,3.5,4\n"
XY = [[1.5, 2], [3.5, 4]]


@pytest.mark.parametrize("flags", ["", "--header"])
def test_labels_are_refused_with_the_flags_name(cpu, tmp_path, flags):
    error = refuse(cpu, tmp_path, LABELS, flags)
    assert "line 2: 'first' is not a number" in error
    assert "--columns" in error


@pytest.mark.parametrize("flags", ["", "--header"])
@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ("x,y", XY),
        ("2-3", XY),
        ("2-", XY),
        ("2,y", XY),
        ("y,x", [[2, 1.5], [4, 3.5]]),
        ("3,2", [[2, 1.5], [4, 3.5]]),
        ("y", [2, 4]),
    ],
)
def test_names_numbers_and_ranges(cpu, tmp_path, flags, columns, wanted):
    check(cpu, tmp_path, LABELS, f"{flags} --columns {columns}", wanted)


def test_ranges_keep_the_order_of_the_list(cpu, tmp_path):
    check(cpu, tmp_path, "1 2 3 4 5 6 7\n", "--columns 6-,1-2,4", [[6, 7, 1, 2, 4]])


@pytest.mark.parametrize(
    "other",
    [
        "",
        "NA",
        "C#",
        "Flat # 3",
        "#ff0000",
        '5" disk',
        '"a,b"',
        '"""hi"", ok"',
        '"a\n7,8,9\n"',
        "a;b",
    ],
)
@pytest.mark.parametrize("header", ["", "x,note,y,more\n"])
def test_the_others_may_hold_anything(cpu, tmp_path, other, header):
    text = f"{header}1.5,{other},2,{other}\n3.5,{other},4,{other}\n"
    assert len(check(cpu, tmp_path, text, "--columns 1,3", XY)) == bool(header)


def test_a_label_that_starts_as_a_comment_does(cpu, tmp_path):
    text = "colour,x,y\n#ff0000,1.5,2\n# red,7,8\n#note\n#00ff00,3.5,4\n"
    assert "line 2 and 1 more: read as a row" in check(cpu, tmp_path, text, "--columns x,y", XY)[0]
    assert not check(cpu, tmp_path, "a,b,1.5\n,#7,2\n", "--columns 3", [1.5, 2])


def test_labels_between_blanks(cpu, tmp_path):
    text = '# name x y\n"New York" 1.5 2 # large\nC# 3.5 4 #sharp\n'
    assert not check(cpu, tmp_path, text, "--columns x,y", XY)


def test_quoted_lines_across_the_buffers_edges(cpu, tmp_path):
    note = '"' + "a,\n" * 9_000 + '"'
    text = "".join(f"{note},{i}\n" for i in range(200))
    check(cpu, tmp_path, text, "--columns 2", np.arange(200))


def test_each_input_has_its_own_places(cpu, tmp_path):
    texts = [LABELS, "y;extra;more;x\n20;a;b;10\n40;c;d;30\n"]
    check(cpu, tmp_path, texts, "--columns x,y", [[11.5, 22], [33.5, 44]], SUMS[0])


def test_missing_cells_among_the_picked(cpu, tmp_path):
    text = "name,x,y\na,,\nb,NA,2\n"
    assert "line 2: cell 2 is empty" in refuse(cpu, tmp_path, text, "--columns x,y")
    check(cpu, tmp_path, text, "--columns x,y --missing 0", [[0, 0], [0, 2]])


def test_a_name_comes_before_a_number(cpu, tmp_path):
    text = "0,1,2\n5,6,7\n"
    (note,) = check(cpu, tmp_path, text, "--header --columns 1", [6])
    assert "'1' in --columns is taken as the name of column 2" in note
    assert not check(cpu, tmp_path, text, "--header --columns 1-1", [5])


def test_a_name_with_a_comma_is_quoted(cpu, tmp_path):
    check(cpu, tmp_path, '"a,b",c\n1,2\n', '--columns "a,b"', [1])


@pytest.mark.parametrize("flags", ["", "--header"])
@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        (LABELS, "x,z", "'z' in --columns is neither a name in the header nor a number"),
        (LABELS, "0", "'0' in --columns is neither"),
        (LABELS, "3-2", "'3-2' in --columns is neither"),
        (LABELS, "2-4", "'2-4' in --columns goes past the last column"),
        (LABELS, "2-99999999999999999999", "goes past the last column"),
        (LABELS, "x,2", "'2' in --columns picks a column a second time"),
        (LABELS, "1-2", "line 2: 'first' is not a number"),
        ("x,x\n1,2\n", "x", "'x' in --columns is the name of several columns"),
        (LABELS + "Smith, 7,5.5,6\n", "x,y", "line 4: the row is ragged: it has 4 cells"),
        ("name,x,y\na,oops,2\nb,1,2\n", "x,y", "line 2: 'oops' is not a number"),
        pytest.param(LABELS + "a" * 70_000 + ",1,2\n", "x", "line 4: a cell is longer", id="long"),
    ],
)
def test_refusals(cpu, tmp_path, text, columns, cause, flags):
    assert cause in refuse(cpu, tmp_path, text, f"{flags} --columns {columns}")


def test_an_npy_file_is_read_whole_with_a_note(cpu, tmp_path):
    done = cpu.run(JOIN, "--columns=1", *save(tmp_path, [np.array([[1, 2]])]))
    assert done.stdout == "1 2\n"
    assert "is read whole" in done.stderr


@pytest.mark.parametrize(
    ("header", "flags", "kept"),
    [
        (False, "", slice(None)),
        (True, "--header", slice(None)),
        (False, "--columns 3-", slice(2, None)),
    ],
)
def test_a_first_row_too_long_to_be_measured(cpu, tmp_path, header, flags, kept):
    row = np.arange(140_000) + 0.5
    line = ",".join(f"{value:.18e}" for value in row) + ("\n" if flags else ",,\n")
    names = ",".join(map(str, range(len(row)))) + "\n" if header else ""
    check(cpu, tmp_path, names + line * 2, flags, [row[kept]] * 2)


def test_every_kind_of_line_across_the_buffers_edges(cpu, tmp_path):
    kinds = [
        "a,{},1\r\n",
        '\ufeff"b\nc","{}",1\r',
        "#N/A, {} ,NA\r\r\n",
        "# note\n\n,{},1 # more\n",
    ]
    order = np.random.default_rng(1).integers(0, len(kinds), 400_000)
    text = "".join(kinds[kind].format(i) for i, kind in enumerate(order))
    wanted = np.stack([np.arange(len(order)), np.ones(len(order), int)], 1)
    assert not check(
        cpu, tmp_path, "-,-1,1\n" + text, "--columns 2-3 --missing 1", [[-1, 1], *wanted]
    )
