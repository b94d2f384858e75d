"""On every source, a slice given back as `where` has the rows and the metric that it claims."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest

import hitmiss as hm

ROWS = 3000
_START = dt.datetime(2027, 1, 1)
_i = pl.int_range(pl.len())
_tenth = _i % 10


def _among(*values):
    return pl.lit(pl.Series(values)).gather(_tenth % len(values))


# Each feature's values, and the rows in which the model always fails. Those may overlap.
_hours = pl.lit(_START) + pl.duration(hours=_i)
AWKWARD = {
    'it\'s "x"; --': (_among("o'neil \\ %", "b", "c", "d", "e"), _tenth % 5 == 0),
    "select": (_among("01", "1", "001", None, "2"), _tenth % 5 == 0),
    "single": ((_tenth / 10).cast(pl.Float32), _tenth >= 7),
    "top": (pl.when(_tenth == 0).then(np.nan).otherwise(_i / 7), (_i > 2400) & (_tenth > 0)),
    "gaps": (_among(np.nan, None, 0.5, 1.5, 2.5), _tenth % 5 < 2),
    "flag": (_among(True, False, None, True, True), _tenth % 5 == 1),
    "Level": (_tenth, _tenth.is_between(3, 5)),
    "zoned": (
        _hours.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Kolkata"),
        _i.is_between(24 * 31, 24 * 59 - 1),
    ),
    "day": (_hours.dt.date(), _i >= 24 * 90),
}


def checked(source, **options):
    """The slices, once `evaluate` has agreed with each."""
    found = hm.find_slices(**source, **options)
    metric, by = options.pop("metric", "accuracy"), options.get("by")
    where = options.pop("where", "1 = 1")
    del options["features"]
    for row in found.to_dicts():
        chosen = f"{where} AND {row['slice']}"
        again = hm.evaluate(**source, **options, where=chosen, metrics=metric, confidence=0.95)
        [own] = (
            again.summary.filter(pl.col(by).eq_missing(row[by])) if by else again.summary
        ).to_dicts()
        shared = ["rows", metric, f"{metric}_low", f"{metric}_high"]
        assert [row[x] for x in shared] == pytest.approx([own[x] for x in shared])
    return found


@pytest.fixture(
    params=[
        *("frame", "csv", "relation", "duck"),
        *(pytest.param(x, marks=pytest.mark.service) for x in ("postgres", "spark", "clickhouse")),
    ]
)
def stored(request, tmp_path):
    """A function from a frame to the arguments that name it as a source."""

    def as_csv(frame):
        frame.write_csv(tmp_path / "rows.csv")
        return {"source": tmp_path / "rows.csv"}

    def as_relation(frame):
        db = request.getfixturevalue("duck")
        return {"source": db.connection.table(db.load(frame))}

    plain = {"frame": lambda frame: {"source": frame}, "csv": as_csv, "relation": as_relation}
    return plain.get(request.param) or request.getfixturevalue(request.param).source


@pytest.mark.parametrize("name", AWKWARD)
def test_a_slice_selects_exactly_its_rows(stored, name):
    values, is_bad = AWKWARD[name]
    frame = pl.DataFrame({"y": [1] * ROWS}).with_columns(values.alias(name), p=1 - is_bad)
    found = checked(stored(frame), features=name)
    assert found["accuracy"].to_list() == [pytest.approx(0, abs=0.05)]
    assert found["rows"].item() == pytest.approx(ROWS - frame["p"].sum(), rel=0.05)


def log(rows=ROWS):
    """In the north on ios, most answers are wrong or missing. Some rows have no truth."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": np.arange(rows),
            "region": random.choice(["north", "south", "east"], rows),
            "device": random.choice(["ios", "web"], rows),
            "age": random.integers(18, 90, rows),
            "team": random.integers(0, 2, rows),
            "y": random.choice(["cat", "dog"], rows),
            "w": random.uniform(0.5, 2, rows),
            "luck": random.random(rows),
        }
    )
    is_bad = (pl.col("region") == "north") & (pl.col("device") == "ios")
    is_wrong = pl.col("luck") < pl.when(is_bad).then(0.7).otherwise(0.1)
    other = pl.when(_tenth > 2).then(pl.col("y").replace({"cat": "dog", "dog": "cat"}))
    frame = frame.with_columns(p=pl.when(is_wrong).then(other).otherwise("y"))
    s = pl.when(pl.col("p") == "cat").then(0.8).when(pl.col("p") == "dog").then(0.4)
    return frame.with_columns(s=s, y=pl.when(_i % 50 > 0).then("y")).drop("luck")


FEATURES = ["region", "device", "age"]
PLANTED = "region = 'north' AND device = 'ios'"


def _bare(found):
    return [x.replace('"', "").replace("`", "") for x in found["slice"]]


def test_weights_groups_and_a_filter_on_every_source(stored):
    frame = log(45_000).with_columns(team=pl.when(pl.col("team") == 1).then(1))
    found = checked(stored(frame), features=FEATURES, by="team", weight="w", where="age > 19")
    assert _bare(found) == [PLANTED] * 2
    assert set(found["team"]) == {1, None}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_polars_may_count_the_labels(tmp_path, suffix):
    getattr(log(), f"write_{suffix}")(path := tmp_path / f"log.{suffix}")
    found = checked({"source": path}, features=FEATURES, by="team", weight="w", engine="polars")
    assert _bare(found) == [PLANTED] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "recall", "positive": "cat"},
        {"metric": "precision", "positive": "cat"},
        {"metric": "false_positive_rate", "positive": "dog"},
        {"score": "s", "positive": "cat", "threshold": 0.6},
        {"score": "s", "positive": "cat", "threshold": 0.6, "metric": "npv"},
        {"score": {"cat": "s", "dog": "half"}, "prediction": "argmax"},
        {"prediction": "shouted", "ignore_case": True},
        {"prediction": "code", "relabel": {0: "cat", 1: "dog", 2: None}},
    ],
)
def test_an_error_is_what_evaluate_counts_as_one(options):
    code = pl.col("p").replace_strict({"cat": 0, "dog": 1}, default=2)
    frame = log().with_columns(shouted=pl.col("p").str.to_uppercase(), code=code, half=0.5)
    assert _bare(checked({"source": frame}, features=FEATURES, **options)) == [PLANTED]


def test_labels_as_people_spell_them(tmp_path):
    spelled = {"y": {"cat": "1", "dog": "0"}, "p": {"cat": " 1.0", "dog": "0"}}
    frame = log().with_columns(pl.col(x).replace(to).fill_null("?") for x, to in spelled.items())
    frame.write_csv(tmp_path / "log.csv")
    found = checked({"source": tmp_path / "log.csv"}, features=FEATURES, nulls="?")
    assert found.equals(hm.find_slices(log(), features=FEATURES))


def test_features_from_both_tables_of_a_join(tmp_path):
    frame = log().with_columns(pl.when(pl.col("age") >= 80).then(None).otherwise("p").alias("p"))
    frame.select("id", "p", "device").write_parquet(tmp_path / "p.parquet")
    frame.select("id", "y", "region", "age").write_csv(tmp_path / "y.csv")
    source = {"source": tmp_path / "p.parquet", "truth_from": tmp_path / "y.csv", "on": "id"}
    assert set(_bare(checked(source, features=FEATURES))) == {PLANTED, "age >= 80"}


def test_arrays_streams_structs_and_expressions(tmp_path):
    frame, path = log(), tmp_path / "log.parquet"
    arrays = {"truth": frame["y"], "prediction": frame["p"], "features": frame[FEATURES]}
    assert _bare(hm.find_slices(**arrays)) == [PLANTED]
    assert _bare(hm.find_slices(frame.to_arrow().to_reader(), features=FEATURES)) == [PLANTED]
    frame.with_columns(meta=pl.struct("device")).write_parquet(path)
    found = hm.find_slices(path, pl.col("y").str.strip_chars(), features=["region", "meta.device"])
    assert _bare(found) == [PLANTED.replace("device", "meta.device")]


def test_columns_that_do_not_fit_are_left_out_and_named(caplog):
    frame = log().with_columns(
        comment=pl.format("row {} of the log", "id"),
        ticket=pl.format("T{}", "id"),
        version=pl.lit(3),
        tags=pl.concat_list("region"),
        prob_dog=1 - pl.col("s"),
    )
    result = hm.find_slices_in_detail(frame, weight="w", score="s", positive="cat")
    assert result.plan.features == [*FEATURES, "team"]
    [note] = result.notes
    for part in ('"id", "ticket" (an id)', '"comment" (free', '"version" (const', '"tags" (nested'):
        assert part in note
    for part in (
        '"y" (the truth',
        '"p" (the pred',
        '"w" (the weight',
        '"s" (a',
        '"prob_dog" (like',
    ):
        assert part in note
    hm.find_slices(frame, weight="w", score="s", positive="cat")
    assert [(x.name, x.getMessage()) for x in caplog.records] == [("hitmiss", note)]


def test_reports_show_a_slice_whole_and_as_text():
    name = "<b>north</b> of a name that is long enough to be cut short"
    frame = log().with_columns(pl.col("region").replace("north", name))
    result = hm.find_slices_in_detail(frame, features=FEATURES)
    [condition] = result.summary["slice"]
    assert all(condition in result.report(x) for x in ("table", "markdown", "csv"))
    assert json.loads(result.report("json"))["summary"] == result.summary.to_dicts()
    assert list(result.charts()) == ["Slices"]
    assert "&lt;b&gt;north" in (page := result._repr_html_())
    assert "<b>north" not in page


def test_the_command(cli):
    log().write_parquet("log.parquet")
    found = cli("slices", "log.parquet", "--features", "region", "--features", "device")
    assert "1 slice stands out for accuracy, of 11 tried" in found.stdout
    assert PLANTED in found.stdout
    nothing = cli("slices", "log.parquet", "--features", "team", "--depth", 1)
    assert (nothing.exit_code, nothing.stdout[:45]) == (
        0,
        "No slice stands out for accuracy, of 2 tried\n",
    )
    assert "features id, region" in cli("slices", "log.parquet", "--explain").stdout
    hm.count("log.parquet").save("counts.parquet")
    assert "needs rows" in cli("slices", "counts.parquet").stderr
