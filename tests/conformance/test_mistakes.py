"""Example mistakes, through every interface, against a loop over the rows."""

import json
import math
from collections import defaultdict

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from tests import doors
from tests.conftest import WAREHOUSES, _database, _params

CLASSES = ["a", "b", "c"]
NAN = float("nan")


def _rows(size=400):
    """Ids rise and have one length, so every engine settles a tie for the first row."""
    random = np.random.default_rng(0)

    def drawn(*values):
        return [values[i] for i in random.integers(len(values), size=size)]

    scores = {f"s_{x}": drawn(*np.arange(9) / 8, None, NAN) for x in CLASSES}
    frame = pl.DataFrame(
        {"id": range(10**6, 10**6 + size), "truth": drawn(*CLASSES, None)}
        | {"prediction": drawn(*CLASSES, "stray", None), "g": drawn(1.0, 2.0, None, NAN)}
        | {"amount": drawn(0.0, 0.5, 2.0), **scores},
        strict=False,
    )
    return frame.with_columns(scores=pl.concat_list(list(scores)))


ROWS = _rows()


def expected(frame, n=5, by=None, weight=None, sureness=lambda row: 0):
    def known(x):
        return None if x is None or (isinstance(x, float) and math.isnan(x)) else x

    def last_if_missing(x):
        return (True, 0) if known(x) is None else (False, x)

    pairs = defaultdict(list)
    for row in frame.iter_rows(named=True):
        truth, said = known(row["truth"]), known(row["prediction"])
        if truth is not None and truth != said and (not weight or row[weight]):
            doubt = None if known(sure := sureness(row)) is None else -sure
            pair = tuple(map(last_if_missing, (row.get(by), truth, said)))
            pairs[pair].append((last_if_missing(doubt), row["id"]))
    return [id_ for pair in sorted(pairs) for _, id_ in sorted(pairs[pair])[:n]]


def of_a(row):
    if row["s_a"] is None or row["prediction"] is None:
        return None
    return row["s_a"] if row["prediction"] == "a" else -row["s_a"]


def of_predicted(row):
    return row.get(f"s_{row['prediction']}")


_LOCAL = ["eager", "lazy", "scan", "macro", "select-duckdb", "file-auto", "file-duckdb"]


@pytest.fixture(params=[*_LOCAL, *_params("select-postgres", "select-clickhouse")])
def mistakes(request, duck):
    kind, _, engine = request.param.partition("-")
    database = _database(request, engine) if kind in ("select", "batch") else duck

    def door(frame, **options):
        columns = ("truth", "prediction")
        if kind in ("eager", "lazy"):
            return getattr(doors, kind)("mistakes", frame, *columns, **options)
        if kind == "scan":
            return pl.scan_parquet(duck.parquet(frame)).hm.mistakes(*columns, **options).collect()
        if kind == "select":
            return doors.select(database)("mistakes", frame, *columns, **options)
        if kind == "file":
            return hm.mistakes(duck.parquet(frame), engine=engine, **options)
        if kind == "batch":
            where = database.source(frame)
            return hm.mistakes(where.pop("source"), **where, **options)
        score = options.pop("score", None)
        if isinstance(score, dict):
            score, options["classes"] = f"[{', '.join(score.values())}]", list(score)
        arguments = doors.macro_arguments(options) + (f", score := {score}" if score else "")
        return duck.query(f"FROM hm_mistakes('{duck.load(frame)}', truth, prediction{arguments})")

    return door


@pytest.mark.parametrize(
    ("options", "sureness"),
    [
        ({"by": "g", "weight": "amount", "n": 2}, lambda row: 0),
        ({"score": "s_a"}, lambda row: row["s_a"]),
        ({"score": "s_a", "positive": "a", "n": 100}, of_a),
        ({"score": {x: f"s_{x}" for x in CLASSES}}, of_predicted),
        ({"score": "scores", "classes": CLASSES}, of_predicted),
    ],
    ids=["groups", "confidence", "positive", "columns", "list"],
)
def test_the_rows_of_each_pair_in_order(mistakes, options, sureness):
    found = mistakes(ROWS, **options)
    asked = {name: options[name] for name in ("n", "by", "weight") if name in options}
    assert found["id"].to_list() == expected(ROWS, **asked, sureness=sureness)
    assert found.columns == ROWS.columns


@pytest.mark.parametrize(
    "mistakes", _params("select-spark", *(f"batch-{x}" for x in WAREHOUSES)), indirect=True
)
def test_a_warehouse_ranks_its_own_rows(mistakes):
    found = mistakes(ROWS, by="g", weight="amount", score="s_a", positive="a")
    assert found["id"].to_list() == expected(ROWS, by="g", weight="amount", sureness=of_a)
    assert found.columns == ROWS.columns


def test_numbers_compare_by_value_and_nan_is_missing(mistakes):
    frame = pl.DataFrame(
        {"id": range(6), "truth": [1.0, 1, NAN, 2, 2, 2], "prediction": [1.0, NAN, 1, None, NAN, 1]}
    )
    assert mistakes(frame, n=1)["id"].to_list() == [1, 5, 3]


def test_a_bad_weight_is_refused_on_a_row_that_is_right(mistakes):
    frame = pl.DataFrame({"truth": [1, 1], "prediction": [1, 0], "w": [-1.0, 1.0]})
    with pytest.raises(Exception, match="negative weight"):
        mistakes(frame, weight="w")


@pytest.mark.parametrize("mistakes", ["eager", "scan", "macro", "file-duckdb"], indirect=True)
class TestLocally:
    @pytest.mark.parametrize("n", [0, 1.5, 10_001])
    def test_a_bad_n_is_refused(self, mistakes, n):
        with pytest.raises(Exception, match="n must be a whole number from 1 to 10,000"):
            mistakes(ROWS, n=n)

    def test_scores_are_not_labels(self, mistakes):
        with pytest.raises(Exception, match="holds fractions"):
            mistakes(pl.DataFrame({"truth": [0.5, 1], "prediction": [0.5, 0]}))

    def test_text_is_not_compared_with_numbers(self, mistakes):
        with pytest.raises(Exception, match="one is text and the other is numbers"):
            mistakes(pl.DataFrame({"truth": ["01"], "prediction": [1]}))

    def test_every_true_class_needs_a_score(self, mistakes):
        with pytest.raises(Exception, match=r"no score column|no place in the list"):
            mistakes(ROWS, score={"a": "s_a", "B": "s_b", "c": "s_c"})

    def test_no_mistakes_are_no_rows(self, mistakes):
        right = ROWS.with_columns(prediction="truth")
        assert_frame_equal(mistakes(right), right.clear())

    def test_columns_keep_their_names_and_types(self, mistakes):
        odd = {"row": [b"\xff"], "n": [{"x": [1]}], "^a.*$": [1], 'a "b"': ["x"], "score": [2]}
        odd |= {"rows": [3], "rank": [4], "confidence": [5], "hitmiss_offset": [6]}
        frame = pl.DataFrame({"truth": ["a"], "prediction": ["b"], **odd})
        assert_frame_equal(mistakes(frame), frame)

    def test_logits_are_compared_as_probabilities(self, mistakes):
        frame = pl.DataFrame({"id": [1, 2], "truth": 0, "prediction": 1, "z": [[8.0, 9], [0.0, 5]]})
        assert mistakes(frame, score="z")["id"].to_list() == [1, 2]
        assert mistakes(frame, score="z", logits=True)["id"].to_list() == [2, 1]


def test_many_batches_give_the_first_and_the_surest_rows(tmp_path):
    """The last row is a pair of its own, too far from the others to be fetched with them."""
    size, random = 1_200_000, np.random.default_rng(1)
    frame = pl.DataFrame(
        {"id": range(size), "s": random.integers(0, 10**5, size) / 10**5}
        | {x: np.append(random.integers(0, 3, size - 1), 7 + i) for i, x in enumerate("yp")}
    )
    frame.write_parquet(path := tmp_path / "rows.parquet", row_group_size=50_000)
    for score, order in ((None, "id"), ("s", "s DESC, id")):
        wanted = duckdb.sql(
            f"FROM '{path}' WHERE y <> p QUALIFY row_number() OVER (PARTITION BY y, p "
            f"ORDER BY {order}) <= 5 ORDER BY y, p, {order}"
        ).pl()
        for source in (frame, pl.scan_parquet(path), frame.lazy().filter(pl.col("id") >= 0), path):
            assert_frame_equal(hm.mistakes(source, "y", "p", score=score).lazy(), wanted.lazy())


@pytest.mark.parametrize("first", [[0.9, 0.5, 0.1], [0.9, 0.5, None]])
def test_a_late_row_takes_a_place_in_pairs_that_are_full(first):
    """A batch job knows from its counts that every pair has its examples after one batch."""
    size = 400_000
    frame = pl.DataFrame({"y": pl.int_range(size, eager=True) % 3, "p": 3, "id": range(size)})
    late = pl.col("id") >= size - 3
    score = pl.when(late).then(0.5).otherwise(pl.col("y").replace_strict(range(3), first))
    frame = frame.with_columns(s=score)
    for source in (frame, frame.lazy().filter(pl.col("id") >= 0)):
        for name, ids in ((None, [0, 1, 2]), ("s", [0, 1, size - 2])):
            found = hm.mistakes(source, "y", "p", n=1, score=name, engine="polars")
            assert found.lazy().collect()["id"].to_list() == ids


def test_examples_do_not_hold_on_to_the_text_of_other_rows(tmp_path):
    rows = pl.select(y=pl.int_range(20_000) // 5000, p=4, s=0.5)
    rows = rows.with_columns(text=pl.format("A line of text, number {}", pl.row_index()))
    rows.write_parquet(path := tmp_path / "rows.parquet")
    for score in (None, "s"):
        found = hm.mistakes(path, "y", "p", score=score)
        assert found.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size() < 5000


@pytest.mark.parametrize("mistakes", ["eager", "lazy", "file-auto", "file-duckdb"], indirect=True)
def test_the_positive_class_must_occur_but_need_not_be_mistaken(mistakes):
    frame = pl.DataFrame({"truth": ["a", "b", "b"], "prediction": ["a", "c", "c"], "s": [3, 2, 1]})
    assert mistakes(frame, score="s", positive="a")["s"].to_list() == [1, 2]
    with pytest.raises(Exception, match=r'no class "A". Did you mean "a"\? Choose from: a, b, c'):
        mistakes(frame, score="s", positive="A")
    with pytest.raises(Exception, match="one is text and the other is numbers"):
        mistakes(frame.with_columns(truth=pl.lit("1")), score="s", positive=1)


def test_a_column_is_not_taken_for_one_of_the_querys_own(duck):
    frame = ROWS.with_columns(hitmiss_truth=pl.lit("a"))
    found = doors.select(duck)("mistakes", frame, "truth", "prediction")
    assert found["id"].to_list() == expected(ROWS)
    with pytest.raises(hm.HitmissError, match='needs the name "hitmiss_truth"'):
        hm.mistakes(duck.parquet(frame), engine="duckdb")


def test_a_query_cannot_carry_python_objects():
    frame = pl.DataFrame({"y": [0], "p": [1], "thing": pl.Series([object()], dtype=pl.Object)})
    assert hm.mistakes(frame.lazy(), "y", "p").collect().rows() == frame.rows()
    with pytest.raises(Exception, match='"thing" holds Python objects'):
        hm.mistakes(frame.lazy().filter(y=0), "y", "p").collect()


@pytest.mark.parametrize("negative", [None, "b"])
@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_a_threshold_gives_the_pairs_of_evaluate(engine, negative):
    frame = ROWS.drop("prediction")
    options = {"score": "s_a", "positive": "a", "negative": negative, "threshold": 0.5}
    said = pl.when(pl.col("s_a").fill_nan(None) >= 0.5).then(pl.lit("a"))
    said = said.when(pl.col("s_a") < 0.5).then(pl.lit("b"))
    decided = frame.with_columns(
        pl.col("truth").replace("c", "c" if negative else "b"), prediction=said
    )
    found = hm.mistakes(frame, engine=engine, **options)
    assert found["id"].to_list() == expected(decided, sureness=of_a)


def test_the_highest_score_stands_for_the_prediction(engine, duck):
    frame, scores = ROWS.drop("prediction"), {x: f"s_{x}" for x in CLASSES}
    wanted = expected(frame.with_columns(hm.argmax(scores)), sureness=of_predicted)
    assert hm.mistakes(frame, score=scores, engine=engine)["id"].to_list() == wanted
    assert doors.select(duck)("mistakes", frame, "truth", scores)["id"].to_list() == wanted


@pytest.mark.parametrize("options", [{}, {"where": "g = 1"}, {"where": pl.col("g") == 1}])
def test_a_frame_gets_its_own_kind_back(options):
    wanted = ROWS.filter(pl.col("id").is_in(ids := expected(ROWS.filter(g=1) if options else ROWS)))
    pandas = ROWS.to_pandas().assign(anything=object()).set_index("id")
    for frame in (ROWS, ROWS.lazy(), ROWS.to_arrow(), pandas):
        found = hm.mistakes(frame, "truth", "prediction", **options)
        assert type(found) is type(frame)
        if frame is pandas:
            assert (list(found.index), list(found)) == (ids, list(frame))
        else:
            rows = found.collect() if isinstance(found, pl.LazyFrame) else pl.DataFrame(found)
            assert_frame_equal(rows.sort("id"), wanted)


def test_a_selector_groups_by_the_frames_own_columns():
    frame = pl.DataFrame({"y": ["a", "a"], "p": "b", "g": 1, "h": 2}).to_pandas()
    assert len(hm.mistakes(frame, "y", "p", n=1, by=pl.selectors.integer())) == 1
    assert len(hm.mistakes(frame, "y", "p", n=1, by=pl.col("g"))) == 1


def test_a_stream_gives_all_its_columns():
    found = hm.mistakes(ROWS.to_arrow().to_reader())
    assert (found.columns, found["id"].to_list()) == (ROWS.columns, expected(ROWS))


def test_a_relation_stays_a_relation(duck):
    found = hm.mistakes(duck.connection.table(duck.load(ROWS)), "truth", "prediction", score="s_a")
    assert isinstance(found, duckdb.DuckDBPyRelation)
    assert found.pl()["id"].to_list() == expected(ROWS, sureness=lambda row: row["s_a"])


@pytest.mark.service
def test_a_spark_frame_stays_one(spark):
    found = hm.mistakes(spark.source(ROWS)["source"], "truth", "prediction")
    assert [row.id for row in found.collect()] == expected(ROWS)


def test_text_is_read_as_evaluate_reads_it(tmp_path):
    lines = [
        "1,Y,yes,0.9",
        "2,no,Y,0.6",
        "3,no, yes,0.8",
        "4,no,yes,0.7",
        "5,yes,N/A,0.1",
        "6,,no,0",
    ]
    (path := tmp_path / "rows.csv").write_text("\n".join(["id,label,predicted,p", *lines]))
    options = {"relabel": {"Y": "yes"}, "nulls": "N/A", "score": "p", "positive": "yes"}
    assert hm.mistakes(path, n=2, **options).rows() == [
        ("3", "no", " yes", 0.8),
        ("4", "no", "yes", 0.7),
        ("5", "yes", "N/A", 0.1),
    ]
    assert hm.mistakes(path, where="id < 3", **options)["id"].to_list() == ["2"]


def test_a_join_gives_the_columns_of_both_tables(duck):
    truths = pl.DataFrame({"id": [1, 2, 3], "label": ["a", "b", "b"], "text": ["x", "y", "z"]})
    answers = duck.parquet(pl.DataFrame({"id": [1, 2], "label": ["a", "a"]}))
    found = hm.mistakes(answers, "label", "label", truth_from=truths, on="id")
    assert found.columns == ["id", "label", "text", "label_truth"]
    assert found.rows() == [(2, "a", "y", "b"), (3, None, "z", "b")]


def test_what_cannot_be_answered_is_refused():
    with pytest.raises(hm.HitmissError, match="saved counts, which keep no rows"):
        hm.mistakes(hm.count(ROWS))
    with pytest.raises(hm.HitmissError, match='There is no class "A"'):
        hm.mistakes(ROWS, score="s_a", positive="A")
    with pytest.raises(hm.HitmissError, match='There is no column "nope"'):
        hm.mistakes(ROWS.lazy(), "truth", "nope")


@pytest.mark.parametrize("kind", ["table", "json", "csv", "markdown", "html"])
def test_cells_stay_inert_in_every_format(cli, kind):
    text = "=1+1 <img src=x>\x1b[31m"
    odd = {"text": [text], "table": [[NAN]], "bytes": [b"\xff"], "took": [1]}
    frame = pl.DataFrame({"label": ["a"], "predicted": ["b"], **odd})
    frame.cast({"took": pl.Duration}).write_parquet("rows.parquet")
    result = cli("mistakes", "rows.parquet", "--format", kind, "--where", "label = 'a'")
    assert result.exit_code == 0, result.stderr
    assert "\x1b[31m" not in result.stdout
    if kind == "json":
        [row] = json.loads(result.stdout)["mistakes"]
        assert (row["text"], row["table"], row["bytes"]) == (text, [None], "ff")
    else:
        shown = {"table": "a predicted as b: 1 of 1", "csv": ",'=1+1", "markdown": "` =1+1 <img"}
        assert shown.get(kind, "=1+1 &lt;img") in result.stdout


def test_the_command_prints_the_query(cli, duck):
    flags = ["--truth=truth", "--prediction=prediction", "--score=s_a", "--positive=a", "--n=2"]
    found = duck.query(cli("sql", "mistakes", duck.load(ROWS), *flags).stdout)
    assert found["id"].to_list() == expected(ROWS, n=2, sureness=of_a)
