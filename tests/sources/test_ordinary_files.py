"""Files as R and other tools write them, and files that cannot be read."""

import gzip
import io
import pickle

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hitmiss as hm

R_CSV = '"","obs","pred"\n"1","a b","a b"\n"2","a b","c"\n"3","c","c"\n'
R_TABLE = '"obs" "pred"\n"1" "a b" "a b"\n"2" "a b" "c"\n"3" "c" "c"\n'


@pytest.fixture
def read(tmp_path):
    def evaluate(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return hm.evaluate(tmp_path / name, **options)

    return evaluate


@pytest.mark.parametrize(
    "content",
    [
        R_CSV,
        R_CSV.replace(",", ";"),
        R_CSV.replace('"",', ""),
        R_CSV.replace('"",', "").replace('"', ""),
        R_CSV.replace('"",', "").replace('"', "").replace(",", "\t"),
        R_TABLE,
        R_TABLE.replace("a b", 'a \\"b\\", or so'),
        R_TABLE.replace("a b", "a").replace('"', ""),
        "obs,pred\n1,0,0\n2,0,1\n3,1,1\n",
        "obs pred\na a\na c\nc c\n",
        "# obs pred\na a\na c\nc c\n",
        "    obs  pred\n0     a     a\n1     a     c\n10    c     c\n",
        "obs,pred\na,a,\na,c,\nc,c,\n",
        '"obs" "pred" "s"\n"1" "a" "a" 0,5\n"2" "a" "c" 0,25\n"3" "c" "c" 0,1\n',
    ],
)
def test_row_names_and_spaces(read, content):
    assert read(content, "t.txt").per_class["recall"].to_list() == [0.5, 1]


@pytest.mark.parametrize(
    "content",
    [
        "id,y,p,s\n1,a,a,0,5\n2,a,b,0,25\n",
        "y,p,s\na,a,0,5\na,b,0,25\n",
        "file,y,p,s\nu,a,a,0,51\nv,a,b,0,25\n",
        "id,y,p\n1,a,a,0.5\n2,a,b,0.25\n",
        "y,p\n1,a,a\n2,a\n",
        "y p\na a\na b c\n",
    ],
)
def test_a_stray_separator_is_not_taken_for_row_names(read, content):
    with pytest.raises(hm.HitmissError, match="Expected Number of Columns"):
        read(content)


@pytest.mark.parametrize(
    "content", ['"","x"\n"1","a"\n"2","b"\n', '"x"\n"1" "a"\n"2" "b"\n', ",x\n0,a\n1,b\n"]
)
def test_a_vector_with_row_names(read, content):
    assert read(content, truth="x", prediction="x").per_class["label"].to_list() == ["a", "b"]


@pytest.mark.parametrize("missing", ["NA", "#N/A", "NULL", "\\N", "None", "<NA>"])
def test_a_missing_score_time_or_weight(read, engine, missing):
    content = f"y,s,t,w\n1,0.9,2027-01-02,1\n0,{missing},2027-01-02,1\n0,0.1,{missing},{missing}\n"
    scored = {"score": "s", "positive": 1, "threshold": 0.5, "engine": engine}
    found = read(content, by="t:day", **scored).summary
    assert found.select(found["t_day"].is_null(), "rows", "abstained").rows() == [
        (False, 2, 1),
        (True, 1, 0),
    ]
    with pytest.raises(hm.HitmissError, match=r"(?i)weight.*null|null.*weight"):
        read(content, weight="w", **scored)


@pytest.mark.parametrize(
    ("cells", "where", "rows"),
    [
        (["2", "NA", "10"], "g < 5", 1),
        (["0.5", "NA", "NA"], "g IS NULL", 2),
        (["TRUE", "NA", "FALSE"], "NOT g", 1),
        (["2027-01-02", "NA", "2026-01-02"], "g > '2027-01-01'", 1),
        (["EU", "NA", "NA"], "g = 'NA'", 2),
        (["EU", "NA", "NA"], "g IS NOT NULL", 3),
        (["TRUE", "NA", "NA"], "g = 'NA'", 2),
    ],
)
def test_a_filter_on_a_column_with_na(read, cells, where, rows):
    content = "y,p,g\n" + "".join(f"a,a,{cell}\n" for cell in cells)
    assert read(content, where=where).summary["rows"].item() == rows


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (";", ["1 200,5", "800"]),
        (";", ["1\xa0200", "800,5"]),
        (";", ["1\u202f200,25", "800,25"]),
        (";", ["1'200.5", "800"]),
        (",", ["1 200.5", "800"]),
        (",", ['"1.200,5"', "800"]),
        (",", ['"1999,875"', '"0,625"']),
    ],
)
def test_numbers_of_other_countries(read, separator, cells):
    rows = ["y,p,w".replace(",", separator), *(separator.join(["a", "a", x]) for x in cells)]
    assert read("\n".join(rows), weight="w").per_class["support"].item() == 2000.5


def test_thousands_and_dates_in_a_packed_file(read):
    content = b'y,p,w,t\na,a,"1,200.5",01/02/2026\na,a,800,01/31/2026\n'
    found = read(pa.compress(content, "zstd", asbytes=True), "t.csv.zst", weight="w", by="t:month")
    assert found.per_class.select(found.per_class["t_month"].dt.month(), "support").rows() == [
        (1, 2000.5)
    ]


@pytest.fixture(
    params=["csv", "jsonl", "parquet", "arrow", "arrows", "table", "pandas", "relation"]
)
def named_twice(request, tmp_path):
    table = pa.table([[1, 2], ["a", "b"], ["u", "v"], ["a", "a"]], names=["x", "y", "x", "p"])
    path = tmp_path / f"t.{request.param}"
    match request.param:
        case "csv":
            path.write_text("x,y,x,p\n1,a,u,a\n2,b,v,a\n")
        case "jsonl":
            path.write_text("".join(f'{{"x": 1, "y": "{y}", "x": 2, "p": "a"}}\n' for y in "ab"))
        case "parquet":
            pq.write_table(table, path)
        case "arrow" | "arrows":
            new = pa.ipc.new_file if request.param == "arrow" else pa.ipc.new_stream
            with new(path, table.schema) as writer:
                writer.write_table(table)
        case "table":
            return table
        case "pandas":
            return pd.DataFrame(
                [[1, "a", "u", "a"], [2, "b", "v", "a"]], columns=table.column_names
            )
        case "relation":
            return duckdb.sql("SELECT 1 AS x, unnest(['a', 'b']) AS y, 'u' AS x, 'a' AS p")
    return path


@pytest.mark.parametrize("is_big", [False, True])
def test_two_columns_with_one_name(request, named_twice, engine, is_big):
    if is_big:
        request.getfixturevalue("as_if_big")
    assert hm.evaluate(named_twice, engine=engine).summary["accuracy"].item() == 0.5
    for use in ({"by": "x"}, {"where": "x IS NOT NULL"}):
        with pytest.raises(hm.HitmissError, match=r'called "x"|duplicate key "x"|several columns'):
            hm.evaluate(named_twice, engine=engine, **use)


def _saved(save):
    save(buffer := io.BytesIO(), np.arange(3))
    return buffer.getvalue()


class Loud:
    def __reduce__(self):
        return pytest.fail, ("The pickle was loaded.",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.RData", gzip.compress(b"RDX3\nX\n\0\0\0\3", mtime=0), "R's own format.*write.csv"),
        ("t.rds", b"\xfd7zXZ\0", "R's own format.*readRDS"),
        ("t", gzip.compress(b"X\n\0\0\0\3", mtime=0), "R's own format"),
        ("t.npy", _saved(np.save), r"NumPy.*evaluate\(truth=y"),
        ("t.npz", _saved(np.savez), "NumPy"),
        ("t.arff", b"% A comment\n@relation r\n", "ARFF.*--no-header"),
        ("t.pkl", pickle.dumps(Loud()), "a pickle.*load it in Python"),
        ("t.out", pickle.dumps(Loud()), "a pickle"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        ("t.xlsx", b"", "t.xlsx: This is not a whole xlsx workbook"),
        ("t.dta", b"<stata_dta>", "Export it as Parquet"),
        ("t.zip", b"PK\x03\x04", "an archive"),
        ("t.json", b'{"y": [1, 0], "p": [1, 1]}', "whole columns.*read_json"),
        ("t.json", b'{"y": {"0": 1}, "p": {"0": 1}}', "whole columns"),
        ("t.jsonl", b"", "empty.*leave it out"),
    ],
    ids=lambda x: x if isinstance(x, str) and x.startswith("t") else "",
)
def test_a_file_that_is_not_read_says_what_to_do(read, name, content, message):
    with pytest.raises(hm.HitmissError, match=message):
        read(content, name)


def test_the_advice_for_arff_works(read):
    columns = {"truth": "column_1", "prediction": "column_2"}
    found = read("a,a\n?,a\nb,?\n", header=False, nulls="?", **columns).summary
    assert found.select("rows", "unlabelled", "abstained").row(0) == (2, 1, 1)


def test_such_files_do_not_spoil_a_folder(read, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Loud()))
    assert read(R_CSV).summary.equals(hm.evaluate(tmp_path).summary)


@pytest.mark.parametrize("names", [{}, {"truth": "y", "prediction": "p"}])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "top",
    [
        '"row\nnumber",y,p',
        'Results\n\n"row\n\nnumber",y,p',
        '"A title\nof ""two"" lines",,\nn,y,p',
        '"A title\nof two lines"\nn,y,p',
        '\ufeff"row\nnumber",y,p',
        '\ufeff"A title\nof two lines",,\nn,y,p',
        'On a 5" screen\nn,y,p',
    ],
)
def test_a_line_break_in_a_header_or_title_loses_no_row(read, top, end, names):
    content = f'{top}\n1,a,a\n2,a,b\n"3",b,b\n'.replace("\n", end)
    assert read(content, **names).per_class["support"].to_list() == [2, 1]


@pytest.mark.parametrize("content", [" 1  1\n10 10\n10 11\n", "1 1\n10 10\n10  1\n"])
def test_cells_of_which_only_some_are_padded(read, content):
    found = read(content, header=False, truth="column_1", prediction="column_2")
    assert found.summary["accuracy"].item() == 2 / 3


def test_a_note_says_that_a_cell_too_many_was_taken_for_a_row_name(read, tmp_path):
    assert read(R_TABLE).notes == []
    [note] = read("image,y,p,q\n1,0,0,1,0\n2,1,1,1,1\n3,1,0,0,1\n").notes
    assert "one more cell than the header" in note
    assert note in hm.compare_in_detail(tmp_path / "t.csv", "y", "p", "q").notes
    assert hm.leaderboard_in_detail(tmp_path / "t.csv", "y", ["p", "q"]).notes.count(note) == 1


def test_a_note_says_that_na_among_words_is_a_class(read):
    content = R_CSV + '"4",NA,NA\n'
    assert ["--null NA" in note for note in read(content).notes] == [True]
    assert read(content, nulls="NA").notes == []
    assert read(content, labels=["NA", "c"]).notes == []


def test_numbered_columns_under_a_title_are_not_a_vector(read):
    found = read('Results\n"1","0"\n"a","a"\n"b","a"\n', truth="0", prediction="1")
    assert found.summary["accuracy"].item() == 0.5
