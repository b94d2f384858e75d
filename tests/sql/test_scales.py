"""What is particular to SQL in ordered classes and prices: column types, and a macro's options."""

import polars as pl
import pytest
import sqlglot

import hitmiss as hm
from tests import doors, oracle
from tests.conformance.test_grades import ORDINAL
from tests.oracle import assert_same, spelled
from tests.sql.test_sql import DIALECTS

WORDS = ["poor", "it's, 'so so'", "good", "great", "best"]
IN_DUCKDB = pytest.mark.parametrize(
    "door", [doors.select, doors.table_macro, doors.aggregate_macro]
)


def graded(second):
    """The scale reaches beyond the classes, which the abstention's gap shows."""
    columns = {"y": [1, 2, 3, 3, 2], "p": [1, 3, 1, None, 2]}
    frame = pl.DataFrame({k: pl.Series(WORDS).gather(x) for k, x in columns.items()})
    return frame.cast({"y": pl.Enum(WORDS), "p": pl.Enum(second)})


@pytest.fixture
def with_enums(duck, monkeypatch):
    load = duck.load

    def typed(frame):
        name = load(frame.cast(pl.String))
        for column, dtype in frame.schema.items():
            values = doors.literal(tuple(dtype.categories))
            duck.connection.execute(f"ALTER TABLE {name} ALTER {column} TYPE ENUM{values}")
        return name

    monkeypatch.setattr(duck, "load", typed)
    return duck


@IN_DUCKDB
@pytest.mark.parametrize("order", [None, ["great", *WORDS[:3]]])
def test_an_enum_has_its_positions_unless_there_is_an_order(with_enums, door, order):
    options = {"metrics": ORDINAL, "order": order}
    found = door(with_enums)("summary", graded(WORDS), "y", "p", **options)
    assert_same(found.select(ORDINAL), hm.summary(graded(WORDS), "y", "p", **options)[ORDINAL])


@IN_DUCKDB
def test_two_enums_are_only_text(with_enums, door):
    with pytest.raises(Exception, match="lowest to highest in `order`"):
        door(with_enums)("summary", graded(WORDS[::-1]), "y", "p", metrics=ORDINAL)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Float64])
def test_booleans_and_floats_are_numbers(scorer, dtype):
    frame = pl.DataFrame({"y": [0, 1, 1, 0, None], "p": [0, 1, None, 1, 1]}).cast(dtype)
    no, yes = (False, True) if dtype == pl.Boolean else (0, 1)
    options = {"metrics": ORDINAL, "costs": {(yes, no): 4, (no, yes): 0.5}}
    names = [*ORDINAL, "mean_cost"]
    expected = hm.summary(frame, "y", "p", **options)
    assert_same(scorer("summary", frame, "y", "p", **options)[names], expected[names])


def test_digits_held_as_text_are_text(verbs):
    with pytest.raises(Exception, match="lowest to highest in `order`"):
        verbs("summary", spelled("12", "11"), "y", "p", metrics=["within_one"])


@pytest.mark.parametrize("order", [None, [8, -4, 99, 2, 5, -1]])
def test_with_abstentions_named_classes_and_bounds(verbs, order):
    frame = oracle.predictions(2, 60, missing=0.3)
    frame = frame.with_columns(y=pl.when(pl.col("g").is_not_null()).then("y"))
    options = {"by": ["g", "h"], "weight": "w", "labels": [99, 2], "confidence": 0.9}
    options |= {"metrics": ORDINAL, "order": order, "costs": {(-4, 2): 3, (-1, None): 1}}
    assert_same(
        verbs("summary", frame, "y", "p", **options), hm.summary(frame, "y", "p", **options)
    )


@IN_DUCKDB
@pytest.mark.parametrize(
    "options", [{"order": ["1", "2"], "metrics": ["within_one"]}, {"costs": {("1", "2"): 1}}]
)
def test_classes_named_as_text_do_not_match_numbers(duck, door, options):
    frame = pl.DataFrame({"y": [1, 2], "p": [2, 2]})
    with pytest.raises(Exception, match=r"one is text and the other|TUPLE\(VARCHAR"):
        door(duck)("summary", frame, "y", "p", **{"metrics": []} | options)


def test_an_order_has_the_classes_that_are_named(verbs):
    with pytest.raises(Exception, match='The class "c" is not in `order`'):
        verbs("per_class", spelled("ab", "aa"), "y", "p", labels=["a", "c"], order=["b", "a"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("""FROM hm_summary('{}', y, p, "order" := ['a', 'a'])""", "order must name each"),
        ("""FROM hm_confusion_matrix('{}', y, p, "order" := [])""", "order must name each"),
        (
            """SELECT hm_within_one(y, p, "order" := ['a', 'b', NULL]) FROM {}""",
            "order must name each",
        ),
        ("FROM hm_confusion_matrix('{}', y, p, labels := ['a'])", 'can only be "truth"'),
        ("FROM hm_per_class('{}', y, p, labels := 'a')", "a list of classes, or 'truth'"),
        ("SELECT hm_f1(y, p, average := 'macro', labels := 'a') FROM {}", "or 'truth'"),
        ("FROM hm_summary('{}', y, p, costs := MAP {{('a', 'b'): NULL}})", "a price that is"),
        ("FROM hm_summary('{}', y, p, costs := MAP {{(NULL, 'b'): 1}})", "A class is text"),
        ("SELECT hm_mean_cost(y, p, NULL) FROM {}", "needs `costs`"),
        ("FROM hm_threshold_curve('{}', y, 1, 'a', metrics := ['within_one'])", "a curve lacks"),
    ],
)
def test_what_a_macro_refuses(duck, call, message):
    with pytest.raises(Exception, match=message):
        duck.query(call.format(duck.load(spelled("ab", "aa"))))


def test_macros_are_not_confused_by_columns_named_like_their_options(duck):
    frame = pl.DataFrame({"order": [1, 2, 4], "costs": [2, 2, 1], "gap": 0, "classes": 0})
    table = duck.load(frame.with_columns(logits=pl.concat_list("order", "costs")))
    calls = [
        f"""hm_summary({table}, "order", costs, by := gap, metrics := ['mean_absolute_error'])""",
        f"""(SELECT hm_mean_absolute_error("order", costs) FROM {table})""",
    ]
    assert [duck.query(f"FROM {call}").row(0)[-1] for call in calls] == [4 / 3] * 2
    call = f"hm_score_summary({table}, classes, logits, logits := true)"
    assert duck.query(f"FROM {call}")["rows"].item() == 3


@pytest.mark.parametrize("dialect", DIALECTS)
def test_still_one_scan_in_which_text_stays_text(dialect):
    label = "x'); \\' {0}\n DROP TABLE t; --\\"
    each = {"classes": [label, "b"], "logits": True, "order": ["b", label]}
    for verb, options in {
        "summary": each | {"metrics": ORDINAL, "costs": {(label, None): 1}, "labels": "truth"},
        "score_per_class": each,
    }.items():
        [query] = sqlglot.parse(hm.to_sql(verb, "t", "y", "s", dialect=dialect, **options), dialect)
        assert [table.name for table in query.find_all(sqlglot.exp.Table)].count("t") == 1
        assert label in {text.this for text in query.find_all(sqlglot.exp.Literal)}


def test_a_query_has_only_the_parts_that_it_needs():
    def parts(**options):
        sql = hm.to_sql("summary", "t", "y", "p", **options)
        return [x for x in ("truth_place", "AS cost", "crossed_1", "crossed_2") if x in sql]

    assert parts(order=[1, 2], labels="truth") == []
    assert parts(costs={(1, 2): 3}) == ["AS cost"]
    assert parts(metrics="kappa_quadratic") == ["truth_place", "crossed_2"]
