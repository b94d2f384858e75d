"""Many models, ranked and tested against the best."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hitmiss as hm
from tests.stats.ties import detections, false_alarms

RANDOM, N = np.random.default_rng(5), 400
TRUTH = RANDOM.integers(3, size=N)
SKILLS = {"weak": 0.4, "good": 0.76, "new": 0.8, "fair": 0.7}
MODELS = list(SKILLS)
WIDE = pl.DataFrame(
    {
        "id": np.arange(N),
        "region": RANDOM.choice(["north", "south", "west"], N),
        "user": np.arange(N) % 100,
        "w": RANDOM.integers(1, 4, N),
        "y": TRUTH,
        **{
            name: np.where(RANDOM.random(N) < skill, TRUTH, RANDOM.integers(3, size=N))
            for name, skill in SKILLS.items()
        },
    }
)


def long(wide, models=MODELS):
    index = [x for x in wide.columns if x not in models]
    return wide.unpivot(models, index=index, variable_name="model", value_name="p")


def of_long(table, **options):
    return hm.leaderboard_in_detail(table, **{"model": "model", "on": "id"} | options)


def assert_built_on_the_jobs(table, columns, metric, is_of_scores=False, **options):
    """Values are `evaluate`'s, and p-values are `compare`'s with the best, after Holm."""
    board = hm.leaderboard_in_detail(table, "y", columns, metric=metric, **options).summary
    by, options = options.get("by"), options | {"metrics": [metric], "confidence": 0.95}
    roles = ("score", "baseline_score", "candidate_score")
    one, *two = roles if is_of_scores else ("prediction", "baseline", "candidate")
    name = getattr(metric, "name", metric)
    for group in board.partition_by(by) if by else [board]:
        here, best = {by: group[by][0]} if by else {}, group["model"][0]
        for row in group.iter_rows(named=True):
            alone = hm.evaluate(table, "y", **{one: row["model"]}, **options).summary
            for x in (name, f"{name}_low", f"{name}_high"):
                assert row[x] == pytest.approx(alone.filter(True, **here)[x].item())
            if row["model"] != best:
                pair = dict(zip(two, [best, row["model"]], strict=True))
                tested = hm.compare(table, "y", **pair, **options).filter(True, **here)
                assert row["p_value"] == pytest.approx(tested["p_value"].item())
    p = board.drop_nulls("p_value").sort("p_value")
    pairs = len(board) * (len(columns) - 1) / 2
    holm = np.maximum.accumulate(p["p_value"].to_numpy() * (pairs - np.arange(len(p))))
    assert p["p_adjusted"].to_list() == pytest.approx(holm.clip(max=1))
    return board


def test_the_table(source):
    board = hm.leaderboard(**source(WIDE), truth="y", predictions=MODELS)
    assert board.columns == [
        *("model", "accuracy", "accuracy_low", "accuracy_high"),
        *("rank", "p_adjusted", "tied_with_best"),
    ]
    right = {name: (WIDE[name] == WIDE["y"]).mean() for name in MODELS}
    assert board["model"].to_list() == sorted(right, key=right.get, reverse=True)
    assert board["accuracy"].to_list() == pytest.approx(sorted(right.values(), reverse=True))
    assert board["rank"].to_list() == [1, 2, 3, 4]
    assert board["p_adjusted"].is_null().to_list() == [True, False, False, False]
    assert board["tied_with_best"].gather([0, 1, 3]).to_list() == [True, True, False]


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("accuracy", {"by": "region"}),
        ("f1_macro", {"where": "id > 10"}),
        ("recall", {"positive": 1, "by": "region"}),
        ("recall_macro", {"labels": [0, 1]}),
        ("accuracy", {"weight": "w", "cluster": "user"}),
        ("mcc", {"weight": "w", "weight_kind": "frequency"}),
    ],
)
def test_it_agrees_with_evaluate_and_compare(metric, options):
    stray = WIDE.with_columns(new=pl.when(pl.col("id") == 20).then(7).otherwise("new"))
    assert_built_on_the_jobs(stray, MODELS[:3], metric, **options)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_many_groups_with_different_bests_take_one_comparison_a_model(kind, tmp_path, monkeypatch):
    table = WIDE[:160].with_columns(
        g=pl.when(pl.col("id") % 3 == 0).then(float("nan")).when(pl.col("id") % 3 == 1).then(1.0),
        h=pl.col("user") % 2,
        t=pl.datetime(2027, 1, 1 + pl.col("id") // 80, pl.col("id") % 24),
        new=pl.col("new").cast(pl.Float32),
    )
    getattr(table, f"write_{kind}")(path := tmp_path / f"wide.{kind}")

    def board():
        return hm.leaderboard_in_detail(path, "y", MODELS, by=["g", "h", "t:day"])

    gathered = board()
    monkeypatch.setattr("hitmiss.jobs.leaderboard.FEW_BESTS", 4)
    by_pairs = board()
    assert len(gathered.plan.engines) == 8 < len(by_pairs.plan.engines)
    assert gathered.summary["p_value"].count() == 24
    assert_frame_equal(gathered.summary, by_pairs.summary)


SCORES = WIDE.with_columns(
    pl.Series(name, (TRUTH == 1) * skill / 2 + RANDOM.random(N) * 0.6)
    for name, skill in SKILLS.items()
)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("roc_auc", {"by": "region"}),
        ("average_precision", {"weight": "w"}),
        ("log_loss", {"cluster": "user"}),
    ],
)
def test_the_columns_of_a_score_metric_are_scores(metric, options):
    options |= {"positive": 1}
    board = assert_built_on_the_jobs(SCORES, ["weak", "new"], metric, is_of_scores=True, **options)
    assert set(board.filter(rank=1)["model"]) == {"new"}
    found = of_long(long(SCORES, ["weak", "new"]), predictions="p", metric=metric, **options)
    assert_frame_equal(found.summary, board)


def test_a_metric_of_one_s_own_ranks_by_its_direction():
    @hm.metric(higher_is_better=False)
    def misses(c, ops):
        return ops.ratio(c.fn, c.support)

    board = assert_built_on_the_jobs(WIDE, ["weak", "new"], misses, positive=0)
    assert board["model"].to_list() == ["new", "weak"]


def test_equal_values_share_a_rank():
    columns = ["weak", pl.col("new").alias("twin"), "new"]
    board = hm.leaderboard(WIDE, "y", columns)
    assert board.select("model", "rank", "p_adjusted", "tied_with_best").rows()[:2] == [
        ("twin", 1, None, True),
        ("new", 1, 1.0, True),
    ]
    assert board["rank"][2] == 3


def test_a_group_with_no_scored_rows_has_no_best():
    table = WIDE.with_columns(y=pl.when(pl.col("region") != "west").then("y"))
    result = hm.leaderboard_in_detail(table, "y", MODELS, by="region")
    west = result.summary.filter(region="west").select("rank", "p_adjusted", "tied_with_best")
    assert west.rows() == [(None, None, None)] * 4
    with pytest.raises(hm.GateFailure, match="null for region=west, model=new"):
        result.require("rank[new]<=4")


@pytest.mark.parametrize("kind", ["frame", "lazy", "stream", "csv", "parquet"])
def test_every_source_gives_one_result_in_either_shape(kind, tmp_path):
    def stored(frame):
        if kind in ("csv", "parquet"):
            getattr(frame, f"write_{kind}")(path := tmp_path / f"{len(frame)}.{kind}")
            return path
        if kind == "stream":
            return frame.to_arrow().to_reader()
        return frame.lazy() if kind == "lazy" else frame

    expected = hm.leaderboard_in_detail(WIDE, "y", sorted(MODELS), by="region")
    wide = hm.leaderboard_in_detail(stored(WIDE), "y", sorted(MODELS), by="region")
    assert wide.plan.is_copied == (kind not in ("frame", "parquet"))
    assert_frame_equal(wide.summary, expected.summary)
    shuffled = long(WIDE).sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(of_long(stored(shuffled), by="region").summary, expected.summary)


def test_a_long_table_is_turned_a_block_at_a_time(monkeypatch):
    regions = pl.Enum(["west", "south", "north"])
    rows = long(WIDE[:30]).with_columns(pl.col("region").cast(regions)).drop("y")
    options = {"by": "region", "truth_from": WIDE[:60].select("id", "y"), "unanswered": "miss"}
    expected = of_long(rows, **options).summary
    assert expected["region"].dtype == regions
    monkeypatch.setattr("hitmiss.sources.pivot.BLOCK_CELLS", 8)
    assert_frame_equal(of_long(rows, **options).summary, expected)


@pytest.mark.usefixtures("as_if_big")
def test_a_computed_group_may_take_a_column_s_name():
    found = hm.leaderboard(WIDE.lazy(), "y", MODELS, by=pl.col("y") // 2)
    assert found["y"].unique().sort().to_list() == [0, 1]


def test_a_model_with_no_row_has_abstained():
    rows = long(WIDE).filter((pl.col("model") != "new") | (pl.col("p") == pl.col("y")))
    result, lacking = of_long(rows), (WIDE["new"] != WIDE["y"]).sum()
    new = result.summary.filter(model="new").row(0, named=True)
    assert (new["rows"], new["abstained"], new["accuracy"]) == (N, lacking, (N - lacking) / N)
    assert result.notes[0].startswith(f"new: No row for {lacking} of the keys.")


def test_a_long_table_takes_the_truth_from_another():
    rows = long(WIDE[1:]).drop("y").with_columns(day=pl.col("id") // 300)
    options = {"truth_from": WIDE.select("id", "y"), "where": "day = 0 AND model <> 'weak'"}
    found = of_long(rows, **options).summary
    assert found.select("rows", "abstained").rows() == [(300, 1)] * 3


def test_a_long_table_takes_expressions_and_several_keys():
    rows = long(WIDE).with_columns(id=pl.col("id") // 2, half=pl.col("id") % 2)
    options = {"on": ["id", "half"], "where": pl.col("model") != "weak", "by": pl.col("w") > 1}
    expected = hm.leaderboard_in_detail(WIDE, "y", sorted(MODELS[1:]), by=pl.col("w") > 1)
    assert_frame_equal(of_long(rows, **options).summary, expected.summary)


def csv(tmp_path, rows):
    (path := tmp_path / "long.csv").write_text("id,model,y,p,g\n" + "\n".join(rows.split()))
    return path


def test_the_truths_of_a_key_may_be_spelled_differently(tmp_path):
    path = csv(tmp_path, "1,a,1,1,x 1.0,b,1.0,0,x 1,c,NA,1, 2,a,Cat,cat,x 2,b,cat,cat,x")
    found = of_long(path, nulls="NA", ignore_case=True, by="g").summary
    assert found.select("model", "accuracy").rows() == [("a", 1), ("b", 0.5), ("c", 0.5)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,1,1,x 1,b,1,1,x 1,b,1,0,x", 'Duplicate key for the model "b": id = 1'),
        ("1,a,1,1,x 1,b,0,1,x", 'id = 1: "0" in the row of "b", and "1" in the row of "a"'),
        ("1,a,1,1,x 1,b,1,1,z", 'rows for id = 1 differ in "g": "x" and "z"'),
        ("1,a,1,1,x 2,,1,1,x", 'no model name in "model": id = 2'),
        ("1,a,1,1,x 1,b,1,1,x ,b,1,1,x", "Some rows have no id"),
        ("1,a,1,1,x 1,b,1,1,x 2,c,1,1,x", '"c" has no key in common with any other'),
        ("1,a,1,1,x 1,b,1,1,x 07,a,1,1,x 7,b,1,1,x", "differ only in spelling"),
        (" ".join(f"1,{i},1,1,x" for i in range(301)), "up to 300 models"),
        ("", "no models to rank"),
    ],
    ids=range(9),
)
def test_a_long_table_that_cannot_be_paired(tmp_path, rows, message):
    with pytest.raises(hm.HitmissError, match=message):
        of_long(csv(tmp_path, rows), by="g")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("new", {}, "give --model and --on"),
        (MODELS, {"on": "id"}, "give --model and --on"),
        ("new", {"model": "region"}, "with --on"),
        (MODELS, {"model": "region", "on": "id"}, "name the one column"),
        (["new", "NEW"], {}, 'Two models are called "new"'),
        (pl.col(MODELS), {}, "one by one"),
        (iter(["new"] * 301), {}, "up to 300 models"),
        (MODELS, {"metric": "f1"}, "Use f1_macro"),
        (MODELS, {"metric": "accuracy_low"}, "no interval or test"),
        (MODELS, {"metric": ["accuracy", "mcc"]}, "one metric"),
        (MODELS, {"metric": "roc_auc"}, "positive"),
        ("new", {"model": "region", "on": "id", "by": "new"}, "have another role"),
        (MODELS, {"cluster": "new"}, "is also a prediction"),
        (MODELS, {"by": pl.col("w").alias("rank")}, '"rank"'),
    ],
)
def test_a_request_that_makes_no_leaderboard(columns, options, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.leaderboard(WIDE, "y", columns, **options)


def test_saved_counts_are_refused():
    with pytest.raises(hm.HitmissError, match="needs rows, not saved counts"):
        hm.leaderboard(hm.count(WIDE, "y", "new"), "y", MODELS)


def test_gates():
    result = hm.leaderboard_in_detail(WIDE, "y", MODELS)
    result.require("accuracy_low[new]>=0.7", "rank[new]<=2", "tied_with_best[new]>=1", "rank<=4")
    with pytest.raises(hm.GateFailure) as failure:
        result.require("accuracy>=0.7", "tied_with_best[weak]>=1", "abstained[*]<=0")
    assert [x.rpartition(" for ")[2] for x in failure.value.failures] == ["model=weak"] * 2
    for gate, message in {"rank[nwe]<=1": 'Did you mean "new"', "mcc>0": "no column"}.items():
        with pytest.raises(hm.HitmissError, match=message):
            result.require(gate)


def test_the_command(cli):
    command = ("leaderboard", "-", "--model=model", "--on=id", "--metric=f1_macro")
    rows = long(WIDE).write_csv()
    result = cli(*command, "--require=rank[weak]<=1", "--output=board.json", input=rows)
    assert (result.exit_code, result.stderr) == (1, "Gate rank[weak]<=1 failed: 4 for model=weak\n")
    assert json.loads(Path("board.json").read_text())["summary"][3]["tied_with_best"] is False
    assert "p for each model, paired on id" in cli(*command, "--explain", input=rows).stdout
    WIDE.write_csv("wide.csv")
    flags = ("--prediction=new", "--prediction=weak")
    assert "400 rows scored" in cli("leaderboard", "wide.csv", *flags).stdout


@pytest.mark.parametrize("kind", ["table", "json", "csv", "markdown", "html"])
def test_reports(kind):
    result = of_long(long(WIDE)[1:], by="region")
    assert all(x in result.report(kind) for x in (*MODELS, "tied_with_best", "No row for 1"))
    assert list(result.charts()) == ["Models"]


@pytest.mark.parametrize(("models", "trials"), [(2, 500), (5, 100), (20, 10)])
def test_equal_models_are_tied(models, trials):
    assert false_alarms(models, 300, trials) <= 0.06


def test_a_worse_model_is_found():
    assert detections(5, 1000, 50) >= 0.9


SCORED = WIDE.select(
    "region",
    y=pl.col("y") == 1,
    sharp=pl.when(pl.col("id") > 0).then((pl.col("new") == 1) * 0.8 + 0.1),
    blunt=(pl.col("weak") == 1) * 0.8 + 0.1,
)


@pytest.mark.parametrize("by", [None, "region"])
@pytest.mark.parametrize("gate", ["rank[blunt]<=2", "tied_with_best[blunt]>=0"])
def test_nobody_wins_against_a_model_with_no_value(engine, by, gate):
    options = {"metric": "brier", "positive": True, "by": by, "engine": engine}
    board = hm.leaderboard_in_detail(SCORED, "y", ["sharp", "blunt"], **options)
    where = " in 1 of the groups" if by else ""
    with pytest.raises(hm.GateFailure, match=f"sharp: No brier{where}, since some rows") as failure:
        board.require(gate)
    assert len(failure.value.failures) == 1
    board.require("brier[blunt]<=1")


def test_a_note_says_why_a_model_has_no_value():
    silent = WIDE.with_columns(weak=0, y=pl.when(pl.col("region") != "west").then("y"))
    board = hm.leaderboard_in_detail(
        silent, "y", MODELS, metric="precision", positive=1, by="region"
    )
    notes = "\n".join(board.notes)
    assert "weak: No precision in 2 of the groups, since it is 0/0" in notes
    assert "No precision in 1 of the groups, since no row has a truth" in notes


@pytest.mark.parametrize("truth", ["y", "Y", pl.col("y"), pl.col("y").alias("oracle")])
@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_the_truth_is_no_model(truth, metric):
    with pytest.raises(hm.HitmissError, match='The truth "y" is also one of the models'):
        hm.leaderboard(WIDE, "y", ["good", truth], metric=metric, positive=1)
    assert hm.compare(WIDE, "y", "good", truth, metrics="accuracy")["candidate"].item() == 1


def test_models_whose_names_differ_only_in_case(engine):
    table = long(WIDE.rename({"good": "M", "new": "m"}), ["weak", "M", "m", "fair"])
    found = of_long(table, engine=engine).summary
    expected = of_long(long(WIDE)).summary
    names = pl.col("model").replace({"good": "M", "new": "m"})
    assert_frame_equal(found, expected.with_columns(names))
