"""Text with no header, and files of one column."""

import gzip
import json

import polars as pl
import pytest
import xlsxwriter

import hitmiss as hm


@pytest.fixture
def write(tmp_path):
    def written(content, name="t.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return written


def labels(path, name="column_1", **options):
    """How often each label occurs in one column, and how many are missing."""
    result = hm.evaluate(path, name, name, **options)
    found = dict(result.per_class.select("label", "support").rows())
    return found, result.summary["unlabelled"].item()


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", ", "])
def test_columns_are_numbered(write, separator):
    path = write("1,a,a\n2,a,b\n3,b,b\n".replace(",", separator))
    result = hm.evaluate(path, "column_2", "column_3", header=False)
    assert result.per_class["recall"].to_list() == [0.5, 1]
    with pytest.raises(hm.HitmissError, match="--no-header"):
        hm.evaluate(path, "column_2", "column_3")


def test_a_quote_among_tagged_words_is_a_word(write):
    path = write('He O O\nsaid O O\n\n" O O\nEU ORG O\n" O O\n')
    found = hm.evaluate(path, "column_2", "column_3", header=False).summary
    assert found.select("rows", "unlabelled", "accuracy").row(0) == (5, 0, 0.8)


@pytest.mark.parametrize("content", ["a,a\na,b\n", "1 a\n2 b\n3 a\n"])
def test_which_of_two_columns_is_the_truth_is_not_guessed(write, content):
    with pytest.raises(hm.HitmissError, match="column_1, column_2"):
        hm.evaluate(write(content), header=False)


@pytest.mark.parametrize(
    ("content", "name", "expected", "missing"),
    [
        ("very good\nvery bad\nvery good", "t.txt", {"very bad": 1, "very good": 2}, 0),
        ("Paris, France\nRome, Italy\n", "t.txt", {"Paris, France": 1, "Rome, Italy": 1}, 0),
        ("1 star\n5 stars\n1 star\n", "t.txt", {"1 star": 2, "5 stars": 1}, 0),
        ("a,b\nc\nd;e\n", "t.csv", {"a,b": 1, "c": 1, "d;e": 1}, 0),
        ('"a,b"\n""\n"c\nd"\n""\n', "t.csv", {"a,b": 1, "c\nd": 1}, 2),
        ('"a\n"b" c\n"d ""e"""\n', "t.txt", {'"a': 1, '"b" c': 1, 'd "e"': 1}, 0),
        ("\n1\n\n  \n0\n\n\n \n", "t.txt", {0: 1, 1: 1}, 3),
        ("\ufeff1\r\n\r\n0\r\n\r\n", "t.txt", {0: 1, 1: 1}, 1),
        ("1\r\r0\r\r", "t.txt", {0: 1, 1: 1}, 1),
        (gzip.compress(b"y\n\nn\n\n", mtime=0), "t.txt.gz", {"n": 1, "y": 1}, 1),
    ],
)
def test_one_label_a_line(write, content, name, expected, missing):
    assert labels(write(content, name), header=False) == (expected, missing)


def test_a_sheet_with_no_header(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column(1, 2, ["a, b", None, "c"])
        book.add_worksheet()
    assert labels(path, header=False) == ({"a, b": 1, "c": 1}, 2)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("cat\ndog\ncat\n", "t.csv"),
        ("owl\n" + "cat\n" * 500 + "owl\n", "t.csv"),
        ("owl\ncat\ndog\n", "t.txt"),
        ("7\n1\n2\n", "t.csv"),
        ("y\nn\ny\n", "t.csv"),
        ('"a, b"\nc\n"a, b"\n', "t.csv"),
        ("a, b\nc\nd\n", "t.txt"),
    ],
)
def test_a_first_row_is_not_lost_as_a_header(write, content, name):
    with pytest.raises(hm.HitmissError, match=r"may be a row.*--no-header"):
        hm.evaluate(write(content, name))


def test_one_column_with_a_header(write):
    path = write("true label\na, b\n\nc\n\n")
    assert labels(path, "true label") == ({"a, b": 1, "c": 1}, 1)
    assert labels(write("7\n1\n0\n"), "7", header=True) == ({0: 1, 1: 1}, 0)


def test_files_with_a_key_and_no_header(write):
    answers, truths = write("2\tb\n1\tb\n", "p.tsv"), write("1\ta\n2\tb\n", "y.tsv")
    result = hm.evaluate(answers, truth_from=truths, on="column_1", header=False)
    assert result.per_class["recall"].to_list() == [0, 1]
    truths = pl.DataFrame({"column_1": [1, 2], "y": ["a", "b"]})
    result = hm.evaluate(answers, truth_from=truths, on="column_1", header=False)
    assert result.per_class["recall"].to_list() == [0, 1]


GOLD = "very good\nvery good\nbad, sadly\nbad, sadly\n"


@pytest.mark.parametrize(
    ("answers", "truths", "options", "abstained"),
    [
        ("very good\nbad, sadly\nbad, sadly\nbad, sadly", GOLD + "\n\n", ["--no-header"], 0),
        ("very good\n\nbad, sadly\nbad, sadly\n\n", GOLD, ["--no-header"], 1),
        ("\n1\n0\n0\n", "1.0\n1.0\n0.0\n0.0\n", ["--no-header"], 1),
        ("a,\nb,\nb,\nb,\n", "a\na\nb\nb\n", ["--no-header"], 0),
        ("y\ny\ny\nn\n", "id,y\n1,y\n2,y\n3,n\n4,n\n", ["--no-header", "--truth=y"], 0),
        ("a\nb\nb\nb\n", "1\ta\n2\ta\n3\tb\n4\tb\n", ["--no-header", "--truth=column_2"], 0),
        ("guess\na\nb\nb\nb\n", "kind\na\na\nb\nb\n", ["--header"], 0),
        ("prediction\na\n\nb\nb\n", '"","x"\n"1","a"\n"2","a"\n"3","b"\n"4","b"\n', [], 1),
        (
            "0,75\n0,25\n0,25\n0,125\n",
            "1\n1\n0\n0\n",
            ["--no-header", "--score=column_1", "--positive=1"],
            0,
        ),
    ],
)
def test_two_files_of_one_label_a_line(cli, write, answers, truths, options, abstained):
    files = [write(answers, "pred.txt"), "--truth-from", write(truths, "gold.txt")]
    result = cli("report", *files, "--by-position", "--format=json", *options)
    [summary] = json.loads(result.stdout)["summary"]
    assert (summary["rows"], summary["abstained"], summary["accuracy"]) == (4, abstained, 0.75)


def test_header_is_refused_where_it_means_nothing(write):
    for source in (pl.DataFrame({"y": [1], "p": [1]}), write('{"y": 1, "p": 1}', "t.jsonl")):
        with pytest.raises(hm.HitmissError, match="is for CSV"):
            hm.evaluate(source, header=False)
