"""Headers: finding them, matching them between inputs, and writing them."""

import csv

import numpy as np
import pytest
from arrays import COMMANDS, JOIN, SUMS, assert_same, expected, result, save
from tables import check, refuse, write

SQUARE = [[1.5, 2.5], [3.5, 4.5]]
ROWS = "1.5,2.5\n3.5,4.5\n"


@pytest.mark.parametrize(
    "header",
    [
        '"2020","2021"',
        '"Item #","weight"',
        '"x","2020"',
        '"a,b;c","say ""#1"""',
        '"two\r\nlines","1,2\n3,4\n"',
        'disk 5",disk 7"',
        '"never closed,y',
    ],
)
def test_headers_that_need_no_flag(cpu, tmp_path, header):
    (note,) = check(cpu, tmp_path, f"{header}\n{ROWS}", "", SQUARE)
    assert "line 1: skipped as a title" in note


def test_lines_within_quotes_are_counted(cpu, tmp_path):
    assert "line 5: 'x'" in refuse(cpu, tmp_path, '"a\nb","c\r\nd"\n1.5,2\n3,x\n')


def test_a_header_settles_the_commas(cpu, tmp_path):
    check(cpu, tmp_path, '"Item #","weight"\n1,2\n3,4\n', "", [[1, 2], [3, 4]])
    edges = [[0, 1], [1, 2], [2, 3]]
    assert not check(cpu, tmp_path, "# src,dst\n0,1\n1,2\n2,3\n", "", edges)
    assert "no decimal marks" in check(cpu, tmp_path, "# src, dst\n0,1\n1,2\n2,3\n", "", edges)[0]
    for comment in "# price, in euros", "#3,5", "# a,b,c":
        assert "ambiguous" in refuse(cpu, tmp_path, f"{comment}\n1,5\n2,25\n")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("0,1,2", [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]),
        ("0,1,2", [[7, 5, 3]]),
        ("2020,2021,2022", [[7, 5, 3]]),
        ("400,410,425", [[1.5, 2.5, 3.5]]),
        ('"0.5","1.5"', [[1.5, 2.5]]),
        ("0", [1.5, 2.5]),
    ],
)
def test_a_first_row_that_may_be_names(cpu, tmp_path, header, rows):
    text = header + "".join("\n" + ",".join(map(str, np.atleast_1d(row))) for row in rows)
    done = cpu.run(JOIN, "-", input=text)
    assert len(done.stdout.splitlines()) == len(rows) + 1
    assert "line 1: read as a row; if it names the columns, use --header" in done.stderr
    assert not check(cpu, tmp_path, text, "--header", rows)


@pytest.mark.parametrize("text", ["1 2 3\n4 5 6\n", "0\n1\n2\n", "0 1 2\n", '"1","2"\n"3","4"\n'])
def test_ordinary_first_rows_get_no_note(cpu, text):
    assert not cpu.run(JOIN, "-", input=text).stderr


@pytest.mark.parametrize(
    "header",
    ["x,2020", "1.5,2.5", "NA,NA", "Item #,# of items", "#,x", "# x,y", "x,", "# by hand\nx,y"],
)
def test_the_flag_takes_any_first_line(cpu, tmp_path, header):
    assert not check(cpu, tmp_path, f"{header}\n{ROWS}", "--header", SQUARE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1.5,2\n", "line 2: the row has 2 cells, and the header in line 1 has 3"),
        ("x,y\n1,2\n3,4,5\n", "line 3: the row is ragged"),
        ("x,y\n1,2,\n3,4,5\n", "line 3: cell 3 has a value, but no name"),
    ],
)
def test_below_the_flags_header_every_line_is_a_row(cpu, tmp_path, text, cause):
    assert cause in refuse(cpu, tmp_path, text, "--header")


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", ""),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", "--header"),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", "--missing nan"),
        ("\tx\ty\n2024-01-01\t1.5\t2.5\n2024-01-02\t3.5\t4.5\n", ""),
        (",2020,2021\nnorth,1.5,2.5\nsouth,3.5,4.5\n", "--header"),
        ('"","a","b"\n"1",1.5,2.5\n"2",3.5,4.5\n', ""),
        ('"";"7";"9"\n"a";1,5;2,5\n"b";3,5;4,5\n', "--decimal-comma"),
        ('"a" "b"\n"1" 1.5 2.5\n"Fiat 128" 3.5 4.5\n', ""),
    ],
)
def test_an_unnamed_index_is_left_out_with_a_note(cpu, tmp_path, text, flags):
    (note,) = check(cpu, tmp_path, text, flags, SQUARE)
    assert "unnamed first column is left out as an index" in note


def test_a_header_of_numbers_below_a_comment_is_named(cpu, tmp_path):
    (note,) = check(cpu, tmp_path, f"# sales\n2020,2021\n{ROWS}", "--header", SQUARE)
    assert "line 2: taken as the header" in note


def test_a_first_column_that_is_no_index(cpu, tmp_path):
    check(cpu, tmp_path, ",x\n0,1.5\n", "--columns 1-", [[0, 1.5]])
    check(cpu, tmp_path, "t,x\n,m\n0,1.5\n", "", [[0, 1.5]])
    check(cpu, tmp_path, ",0,1\n,1.5,2\n", "", [[0, 1], [1.5, 2]])
    assert "use --header" in refuse(cpu, tmp_path, ",5,7\n0,1.5,2.5\n")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [
        ("x,y", "y,x", ""),
        ("x,y", "y,x", "--header"),
        ("x,y", '"y", x', ""),
        ("x,y # in m, as usual", "y,x", ""),
        ("# x,y", "# y,x", ""),
        ("x,y\nm,m", "y,x\nm,m", ""),
        ("0,1", "1,0", "--header"),
    ],
)
def test_columns_are_matched_by_name(cpu, tmp_path, command, first, second, flags):
    wanted = [[1.5, 10], [2.5, 20]] if command == JOIN else [[4.0, 30.0]]
    texts = [f"{first}\n1.5,10\n", f"{second}\n20,2.5\n"]
    notes = check(cpu, tmp_path, texts, flags, wanted, command)
    assert sum("matched by name to those of 0.csv" in note for note in notes) == 1


@pytest.mark.parametrize("command", COMMANDS)
def test_many_rows_are_matched(target, tmp_path, command):
    arrays = [np.random.default_rng(i).integers(0, 999, (100_000, 3)) for i in range(2)]
    texts = [
        f"{header}\n" + "".join(f"{a} {b} {c}\n" for a, b, c in array.tolist())
        for header, array in [("x y z", arrays[0]), ("z x y", arrays[1][:, [2, 0, 1]])]
    ]
    check(target, tmp_path, texts, "", expected(command, arrays), command)


@pytest.mark.parametrize(
    ("headers", "flags"),
    [(["x,y", "a,b"], "--header"), (["x,y", "X,Y"], "")],
)
def test_other_names_are_pointed_out(cpu, tmp_path, headers, flags):
    note = check(cpu, tmp_path, [f"{name}\n{ROWS}" for name in headers], flags, SQUARE * 2)[-1]
    assert note.startswith("1.csv: line 1")
    assert "taken by position" in note


@pytest.mark.parametrize("command", [JOIN, SUMS[0]])
@pytest.mark.parametrize("flags", ["", "--header"])
@pytest.mark.parametrize(
    "headers",
    [
        ["wind,rain", "rain,snow"],
        ["x,y", "Y,X"],
        ["t,T", "u,t"],
        ["# x,y", "# y,z"],
        ["a,b", "x,y", "y,x"],
        ["a,b", "x,y", "x,y", "Y,z"],
    ],
    ids=" ".join,
)
def test_headers_that_contradict_each_other(cpu, tmp_path, command, flags, headers):
    error = refuse(cpu, tmp_path, [f"{names}\n{ROWS}" for names in headers], flags, command)
    last = len(headers) - 1
    assert f"{last}.csv: line 1: the header has a name that line 1 of {last - 1}.csv gives" in error


def test_picking_by_name_settles_a_contradiction(cpu, tmp_path):
    texts = ["day,wind,rain\n1,2,30\n", "DAY,Rain,snow\n2,40,5\n"]
    check(cpu, tmp_path, texts, "--columns day,rain", [[1, 30], [2, 40]])


def test_names_that_differ_only_in_case_stay_apart(cpu, tmp_path):
    texts = ["t,T\n1,20\n", "T,t\n30,2\n"]
    check(cpu, tmp_path, texts, "", [[1, 20], [2, 30]])
    check(cpu, tmp_path, texts, "--columns T", [20, 30])


@pytest.mark.parametrize(
    ("texts", "flags"),
    [([f"x,y\n{ROWS}", ROWS], "--header"), ([f"x,y\nm,s\n{ROWS}", f"y,x\n{ROWS}"], "")],
)
def test_a_header_that_differs_and_may_be_none(cpu, tmp_path, texts, flags):
    for order in texts, texts[::-1]:
        assert "of 0.csv, and either may be units or a row" in refuse(cpu, tmp_path, order, flags)


@pytest.mark.parametrize("flags", ["--header", "--header --columns flow"])
@pytest.mark.parametrize(
    ("other", "where"),
    [
        ("Weekly gauges,\n,\n{}", "line 3: 'depth,flow'"),
        ("Weekly gauges\n{}", "line 2: 'depth,flow'"),
        ("Upstream,Downstream\n{}", "line 2: 'depth,flow'"),
        ("{}\nm,l/s", "line 2: 'm,l/s'"),
    ],
)
def test_the_flag_with_a_title_or_a_second_header(cpu, tmp_path, flags, other, where):
    error = refuse(cpu, tmp_path, f"{other.format('depth,flow')}\n{ROWS}", flags)
    assert f"{where} holds no number, and --header takes only line 1 as names" in error
    mended = [line if line == "{}" else f"# {line}" for line in other.split("\n")]
    text = "\n".join([*mended, ROWS]).format("depth,flow")
    assert not check(cpu, tmp_path, text, flags, [2.5, 4.5] if "flow" in flags else SQUARE)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("text", ["x,y\n1.5,2\n", ",0,1\n0,1.5,2\n"])
def test_a_thousand_shards_give_one_note(cpu, tmp_path, command, text):
    wanted = [[1.5, 2]] * 1000 if command == JOIN else [[1500.0, 2000]]
    (note,) = check(cpu, tmp_path, [text] * 1000, "", wanted, command)
    assert note.startswith("0.csv and 999 more: line 1: skipped as a title")


@pytest.mark.parametrize(
    ("full", "empty"),
    [
        ("x,y\n1.5,10\n", "x,y\n"),
        ("x,y\n1.5,10\n", "y,x"),
        ("x,y\n1.5,10\n", ""),
        ("x y\n1.5 10\n", "x y\n"),
        ("Run\nx,y\n1.5,10\n", "Run\nx,y\n"),
        (",x,y\n0,1.5,10\n", ",x,y\n"),
    ],
)
def test_a_shard_without_rows(cpu, tmp_path, full, empty):
    for texts in [full, empty], [empty, empty, full]:
        assert "holds no numbers" in str(check(cpu, tmp_path, texts, "", [[1.5, 10]]))


def test_a_shard_without_rows_has_no_type(cpu, tmp_path):
    array = np.ones((1, 2), "f4")
    inputs = [tmp_path / write(tmp_path, ["x,y\n"])[0], *save(tmp_path, [array])]
    assert_same(result(cpu, JOIN, tmp_path, *inputs), array)
    assert result(cpu, JOIN, tmp_path, inputs[0]).shape == (0, 2)


@pytest.mark.parametrize("command", [JOIN, SUMS[0]])
@pytest.mark.parametrize("words", ["Segmentation fault\n", "a,b\nc,d\n"])
def test_mere_words_are_no_header(cpu, tmp_path, command, words):
    error = refuse(cpu, tmp_path, ["x y\n1 2\n", words], command=command)
    assert "1.csv: line" in error
    assert "is not a number, and no row follows" in error


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t"), ("txt", " ")])
def test_names_are_written_and_read_back(cpu, tmp_path, suffix, delimiter):
    names = ["x", "a b", "1", 'say "hi"', "#2", "p,q", "two\nlines"]
    with open(tmp_path / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows([names, range(7)])
    out = tmp_path / f"out.{suffix}"
    cpu.run(SUMS[0], "--header", tmp_path / "in.csv", tmp_path / "in.csv", "-o", out)
    with open(out, newline="") as file:
        assert list(csv.reader(file, delimiter=delimiter)) == [
            names,
            [str(2 * i) for i in range(7)],
        ]
    assert_same(result(cpu, JOIN, tmp_path, out, "--header"), 2 * np.arange(7)[None])


@pytest.mark.parametrize(
    ("text", "flags", "output"),
    [
        ("x,y\n1,2\n", "--header", "x y\n1 2\n"),
        ("x,y\n1,2\n", "", "1 2\n"),
        ("# x y\n# as measured today\n1 2\n", "--header", "x y\n1 2\n"),
        ("name,x,y\na,1,2\n", "--header --columns y,x", "y x\n2 1\n"),
        ("sale price\n1\n", "--header", '"sale price"\n1\n'),
        ("x,y\n", "--header", "x y\n"),
    ],
)
def test_what_a_written_header_looks_like(cpu, text, flags, output):
    assert cpu.run(JOIN, "-", *flags.split(), input=text).stdout == output


@pytest.mark.parametrize("flags", ["", "--header"])
def test_a_header_of_numbers_that_comes_again_is_no_row(cpu, tmp_path, flags):
    text = ",0,1\r\n0,1.5,2.5\r\n,0,1\r\n0,3.5,4.5\r\n"
    assert "line 3: the header of line 1 is repeated" in refuse(cpu, tmp_path, text, flags)
    check(cpu, tmp_path, text.replace("\n,0,1", "\n# ,0,1"), flags, SQUARE)


def test_a_quoted_header_that_comes_again_is_no_row(cpu, tmp_path):
    assert "line 4: the header" in refuse(cpu, tmp_path, f'"2020","2021"\n{ROWS}' * 2)


def test_a_row_like_a_header_that_was_asked_for_gets_a_note(cpu, tmp_path):
    notes = check(cpu, tmp_path, "0,1\n2,3\n0,1\n", "--header", [[2, 3], [0, 1]])
    assert any("line 3: read as a row" in note for note in notes)


@pytest.mark.parametrize("first", ["******** 2.5", "********2.5", "***** *****", "*** 2"])
def test_a_first_row_that_overflowed_is_no_title(cpu, tmp_path, first):
    assert "line 1: '***" in refuse(cpu, tmp_path, f"{first}\n1.5 3.5\n")


@pytest.mark.parametrize("title", ["********", "*** Results ***", "*** 2024 ***"])
def test_asterisks_may_adorn_a_title(cpu, tmp_path, title):
    check(cpu, tmp_path, f"{title}\n1.5 2.5\n3.5 4.5\n", "", SQUARE)


@pytest.mark.parametrize("header", ["", "x,\ty\n"])
def test_tabs_may_line_up_columns_after_commas(cpu, tmp_path, header):
    check(cpu, tmp_path, f"{header}1,\t2\n3,\t4\n", "", [[1, 2], [3, 4]])


@pytest.mark.parametrize("flags", ["--header", "--columns a,b", ""])
def test_excels_line_for_the_separator_is_no_header(cpu, tmp_path, flags):
    check(cpu, tmp_path, "sep=;\r\na;b\r\n1;2\r\n", flags, [[1, 2]])


def test_a_name_in_a_comment_is_explained(cpu, tmp_path):
    text = "#,x,y\n1,2.5,3\n"
    assert "line 1: a line that starts with # is a comment" in refuse(
        cpu, tmp_path, text, "--columns y"
    )
    check(cpu, tmp_path, text, "--header --columns y", [3])
