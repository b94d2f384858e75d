"""Text files as people save them."""

import gzip

import polars as pl
import pyarrow as pa
import pytest

import hitmiss as hm
from tests.oracle import assert_same

CLEAN = "y,p,w\ncat,cat,1.5\ncat,dog,2\ndog,dog,0.25\ndog,,1\n"


@pytest.fixture
def read(tmp_path):
    def evaluate(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return hm.evaluate(tmp_path / name, **{"truth": "y", "prediction": "p"} | options)

    return evaluate


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("cat", '"cat"').replace("y,p", '"y","p"'),
        CLEAN.replace(",", " ,  "),
        CLEAN.replace("2\n", "2\n\n,,\n") + "\n\n",
        CLEAN.replace("2\n", "2\n , ,\n"),
        "Results, January\n\n" + CLEAN,
        "Results,,\nExported,2027-01-02,\n,,\n" + CLEAN,
        'A 5" title\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("y,p,w", " Y,P ,W"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.rstrip(),
        CLEAN.replace("2\n", "2\n  \n"),
        CLEAN.replace("2\n", "2\r\n"),
    ],
)
def test_the_same_as_a_clean_file(read, content):
    clean, found = read(CLEAN, weight="w"), read(content, weight="w")
    assert_same(found.summary, clean.summary)
    assert_same(found.per_class, clean.per_class)


@pytest.mark.parametrize(
    ("rows", "options", "classes", "accuracy"),
    [
        ("1,1.0\n2.00,+2\n", {}, [1, 2], 1),
        ("True,TRUE\nfalse,False\n", {}, [False, True], 1),
        ("True,1\nfalse,0\n", {}, [0, 1], 1),
        ("01,1\n1,1\n", {}, ["01", "1"], 0.5),
        ("NA,NA\nNone,null\n", {}, ["NA", "None", "null"], 0.5),
        ("1,1\nNA,2\n1,NA\n", {"nulls": ["NA"]}, [1], 0.5),
        ("1.0,1.0\n0.0,NaN\nnan,0.0\n", {}, [0, 1], 0.5),
        ("nan,nan\nsan,nan\n", {}, ["nan", "san"], 0.5),
        ("#1,#1\n'a,'a\n", {}, ["#1", "'a"], 1),
        ('"a,""b""\nc","a,""b""\nc"\n', {}, ['a,"b"\nc'], 1),
        ("e\u0301,\xe9\n", {}, ["\xe9"], 1),
        ("Cat,cat\n", {"ignore_case": True}, ["cat"], 1),
        pytest.param(
            "1,1.0\n" * 100_000 + "1,word\n", {}, ["1", "word"], 100_000 / 100_001, id="late word"
        ),
    ],
)
def test_one_type_for_the_whole_file(read, engine, rows, options, classes, accuracy):
    result = read(f"y,p\n{rows}", engine=engine, **options)
    assert result.per_class["label"].to_list() == classes
    assert result.summary["accuracy"].item() == accuracy


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace(",w", ",t").replace("1.5", "01/02/27"), {"by": "t:day"}, "01/02/27"),
        (CLEAN + "cat\n", {}, "Expected Number of Columns: 3 Found: 1"),
        (CLEAN + "cat,cat,1,extra\n", {}, "Expected Number of Columns: 3 Found: 4"),
        (CLEAN + 'cat,"cat,1\ndog,dog,1\n', {}, "unterminated quote"),
        (CLEAN + "cat,cat,heavy\n", {"weight": "w"}, '"w" holds "heavy", which is not a number'),
        (CLEAN, {"by": "w:day"}, "which is not a timestamp"),
        (CLEAN, {"prediction": "w"}, '"w" holds fractions'),
        (CLEAN + CLEAN, {}, "header appears again"),
        ("y,p\ncat,1\ndog,2\n", {}, "one is text and the other is numbers"),
        ("y,p,p\n1,1,2\n", {}, 'Two columns are called "p"'),
        ("", {}, "empty"),
        ('y\tp\tt\na\ta\t"great\na\tb\tx\na\tb\t15"\n', {}, "stray quote"),
        ("y,p\n1,0.9\n0,0.2\n1,NA\n", {}, "holds fractions"),
        ("y,p\né,é\n".encode("cp1252"), {}, "--encoding"),
        pytest.param(
            ("y,p\n" + "a,a\n" * 9000 + "é,é\n").encode("cp1252"),
            {},
            "--encoding",
            id="late cp1252",
        ),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        pytest.param(
            gzip.compress(
                ("y,p\n" + "".join(f"{i % 7},{i % 997}\n" for i in range(99_000))).encode(), mtime=0
            )[:-3000],
            {},
            "Truncated",
            id="cut gzip",
        ),
    ],
)
def test_no_row_is_dropped_in_silence(read, content, options, message):
    with pytest.raises(hm.HitmissError, match=rf"(?=.*t\.csv).*{message}"):
        read(content, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    assert read("y,p\né,é\n".encode(encoding), encoding=encoding).per_class["label"].item() == "é"


@pytest.mark.parametrize("rows", [1, 3000])
def test_a_json_key_that_changes_case_is_not_taken_for_missing(read, rows):
    with pytest.raises(hm.HitmissError, match='key "p", and others "P"'):
        read('{"y": 1, "p": 1}\n' * rows + '{"y": 1, "P": 1}\n', "t.jsonl")
    found = read('{"y": 1, "p": 1}\n' * rows + '{"y": 1, "more": {"P": 1}}\n', "t.jsonl")
    assert found.summary["abstained"].item() == 1


def test_json_lines(read):
    rows = '{"y": 1}\n' * 2000 + '{"p": 1.0, "y": 1}\n\n{"y": NaN, "p": 1}\n'
    assert read(rows, "t.jsonl").summary.select("rows", "unlabelled", "abstained").row(0) == (
        2001,
        1,
        2000,
    )
    with pytest.raises(hm.HitmissError, match=r"Malformed.*t\.jsonl"):
        read(rows + '{"y": 1, "p', "t.jsonl")
    with pytest.raises(hm.HitmissError, match="Multilabel"):
        read('{"y": [1], "p": [1]}\n', "t.jsonl")


def test_files_with_other_layouts_read_as_one(tmp_path):
    for name, content in {"day=1": "y,p\n1,1\n", "day=2": "P;x;Y\n1,0;a;2\n"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "t.csv").write_text(content)
    assert hm.evaluate(tmp_path, "y", "p", by="day").summary.select("day", "accuracy").rows() == [
        (1, 1),
        (2, 0),
    ]
    (tmp_path / "day=2" / "u.csv").write_text("y,q\n1,1\n")
    with pytest.raises(hm.HitmissError, match=r'u\.csv: There is no column "p"'):
        hm.evaluate(tmp_path, "y", "p")


def test_a_workbook_with_a_title_and_two_sheets(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "Nothing here")
        pl.DataFrame({"y": [1], "p": [1], "w": [1e-12]}).write_excel(book, "Tiny")
        pl.DataFrame({"y": [1, 2], "p": ["1", "x"]}).write_excel(book, "Data", position="B3")
        book.get_worksheet_by_name("Data").write("A1", "January")
    with pytest.raises(hm.HitmissError, match="from: Tiny, Data"):
        hm.evaluate(path)
    assert hm.evaluate(path, table="Tiny", weight="w").per_class["tp"].item() == 1e-12
    assert hm.evaluate(path, table="data").summary["accuracy"].item() == 0.5


def test_dates_with_one_reading(read):
    days = ["2027-01-31", "31.01.2027 09:30", "31 Jan 2027", '"January 31, 2027"']
    found = read("y,p,t\n" + "".join(f"1,1,{day}\n" for day in days), by="t:day").summary
    assert (str(found["t_day"].item()), found["rows"].item()) == ("2027-01-31", 4)


@pytest.mark.parametrize("ending", ["gz", "bz2", "zst", "lz4"])
def test_compressed_text(tmp_path, ending):
    with pa.output_stream(path := tmp_path / f"t.csv.{ending}") as stream:
        stream.write(CLEAN.encode())
    assert path.read_bytes() != CLEAN.encode()
    assert hm.evaluate(tmp_path).summary["accuracy"].item() == 0.5


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [("t.csv.gz", "y,p\n", "a,a\n"), ("t.jsonl.gz", "", '{"y":"a","p":"a"}\n')],
)
def test_a_changed_byte_fails_the_checksum(read, name, head, row):
    packed = bytearray(gzip.compress((head + row * 100_000).encode(), compresslevel=0))
    packed[packed.index(row.encode(), 200_000) + row.index("a")] = ord("b")
    with pytest.raises(hm.HitmissError, match=f"{name}.*incorrect data check"):
        read(bytes(packed), name)


def column(name, cells, separator=","):
    rows = (f'a{separator}a{separator}"{cell}"\n' for cell in cells)
    return f"y{separator}p{separator}{name}\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("cells", "separator", "total"),
    [
        (["1,200", "800.5"], "\t", 2000.5),
        (["1,200", "800,5"], "\t", 801.7),
        (["1.200", "800,5"], ";", 2000.5),
        (["1.200,25", "3"], ";", 1203.25),
        (["1,200.5", "1,000,000"], ",", 1_001_200.5),
        (["1,200", "800"], ",", 2000),
        (["1.250", "2.125"], "\t", 3.375),
        (["1,5e3", "0,125"], "|", 1500.125),
        (["1,200"] * 3000 + ["0.5"], "\t", 3_600_000.5),
        (["1,200", "800"], "\t", "two ways"),
        (["1.200", "800"], ";", "two ways"),
        (["1,5", "2.5"], ";", "not a number"),
        (["1,5"], ",", 1.5),
        (["1,5", "2.5"], ",", "not a number"),
        (["1,20,0"], "\t", "not a number"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_numbers_as_people_write_them(read, cells, separator, total):
    content = column("w", cells, separator)
    if isinstance(total, str):
        with pytest.raises(hm.HitmissError, match=f'"w" holds .*{total}'):
            read(content, weight="w")
    else:
        assert read(content, weight="w").per_class["tp"].item() == pytest.approx(total)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/02/2026", "01/31/2026"], "2026-01-02"),
        (["01/02/2026 10:00", "31/03/2026"], "2026-02-01"),
        (["1-2-2026"] * 3000 + ["13-2-2026"], "2026-02-01"),
        (["01/02/2026", "03/04/2026"], "two ways"),
        (["31/01/2026", "01/31/2026"], "not a timestamp"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_column_of_dates_has_one_order(read, cells, first):
    content = column("t", cells)
    if first.startswith("2026"):
        assert str(read(content, by="t:day").summary["t_day"][0]) == first
        assert read(content, where=f"t::DATE = '{first}'").summary["rows"].item() == len(cells) - 1
        return
    for options in ({"by": "t:day"}, {"where": "t > '2026-01-15'"}):
        with pytest.raises(hm.HitmissError, match=first):
            read(content, **options)


@pytest.mark.parametrize(
    ("cells", "where", "rows"),
    [
        (["01", "1", "001"], "g = '01'", 1),
        (["01", "1", "001"], "g NOT IN ('1', '001')", 1),
        (["01", "1", "001"], "g LIKE '0%'", 2),
        (["01", "1", "001"], "G::TEXT <> '1'", 2),
        (["01", "1", "001"], "g IN ['01']", 1),
        (["01", "1", "001"], "coalesce(g, '') = '01'", 1),
        (["01", "1", "001"], "substr(trim(g), 1, 1) = '0'", 2),
        (["9", "10", "100"], "g >= '9' AND g <> '100'", 2),
        (["9", "10"], "g = '9' OR g > 9", 2),
        (["9.5", "10", "0"], "g > '5' AND g <> '0'", 2),
        (["01", "1", "001"], "g = '01'::VARCHAR", 1),
        (["1", "2"], "g = '01'", 0),
        (["1.1", "1.10"], "'1.10' = g", 1),
        (["09", "10", "8"], "g < 10", 2),
        (["9", "10"], "g > '9'", 1),
        pytest.param([None] * 3000 + ["9", "10.5"], "g > 9", 1, id="late numbers"),
        pytest.param(["9"] * 3000 + ["x"], "g > '9'", 1, id="late word"),
        (["1" * 20 + "1", "1" * 20 + "2"], f"g = {'1' * 21}", 1),
        (["True", "false"], "g = 'true'", 1),
        (["31.01.2027", "01.02.2027"], "g >= '2027-02-01'", 1),
        (["31.01.2027", "01.02.2027"], "g = '31.01.2027'", 1),
        (["it's g", "x"], "g.upper() = 'X' -- it's\n AND y = 'a'", 1),
        (["a", "b"], "COLUMNS('^g') = 'a'", 1),
    ],
)
def test_a_filter_on_text_that_looks_like_something_else(read, tmp_path, cells, where, rows):
    keyed = pl.DataFrame({"id": range(len(cells)), "y": "a", "p": "a", "g": cells})
    keyed.drop("p").write_csv(truths := tmp_path / "truths.csv")
    found = [
        read(keyed.write_csv(), where=where),
        read(keyed.write_ndjson(), "t.jsonl", where=where),
        hm.evaluate(keyed.select("id", "p"), truth_from=truths, on="id", where=where),
    ]
    assert [x.summary["rows"].item() for x in found] == [rows] * 3


def test_nan_among_numbers_is_the_missing_group(read):
    found = read(column("g", ["NaN", "", "1.5", "nan"]), by="g").summary
    assert found.select("g", "rows").rows() == [("1.5", 1), (None, 3)]


@pytest.mark.parametrize("content", ["", "\n\n", "[]"])
def test_an_empty_json_file(tmp_path, content):
    (tmp_path / "a.jsonl").write_text('{"y": 1, "p": 1}\n')
    (empty := tmp_path / "b.jsonl").write_text(content)
    for source in (empty, tmp_path):
        with pytest.raises(hm.HitmissError, match=r"b\.jsonl: The file is empty"):
            hm.evaluate(source)
