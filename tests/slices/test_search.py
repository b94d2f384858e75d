"""What a search finds, and what it does not."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

import hitmiss as hm
from tests.stats import slice_search as simulated
from tests.stats.slice_search import features, overlap, with_errors

a, b, c = (pl.col(f"word_{i}") for i in range(3))
FEW = ["word_0", "word_1", "word_2", "number_0"]


def faulty(rates, rows=30_000):
    random = np.random.default_rng(0)
    frame = features(random, rows)
    return with_errors(frame, random, frame.select(rates).to_series().to_numpy())


def slices_of(frame, names=FEW, **options):
    return hm.find_slices(frame, "y", "p", features=names, **options)["slice"].to_list()


@pytest.mark.parametrize("fault", ["Two words", "Two ranges", "A tail"])
def test_a_planted_slice_comes_first_and_alone(fault):
    assert simulated.first_is_planted(fault, seed=0) == (True, 1)


@pytest.mark.parametrize("case", simulated.NOISE)
def test_noise_gives_no_slice(case):
    noise, names = simulated.NOISE[case], ["word_0", "number_0"]
    assert not any(simulated.false_alarm(seed, *noise, features=names) for seed in range(3))


def test_separate_faults_are_found_once_each_and_ranked_by_their_errors():
    rates = pl.when(a == "a", b == "b").then(0.9).when(c == "c").then(0.25).otherwise(0.1)
    frame = faulty(rates).with_columns(copy=pl.when(pl.col("number_0") < 1.5).then(c).otherwise(a))
    found = slices_of(frame, [*FEW, "copy"])
    assert found == ["word_2 = 'c'", "word_0 = 'a' AND word_1 = 'b'"]


def test_a_range_is_not_repeated_by_its_edges_or_by_a_correlated_number():
    x = pl.col("number_0")
    frame = faulty(pl.when(x > 0.777).then(0.9).otherwise(0.02))
    frame = frame.with_columns(near=x + pl.col("number_1") / 50, planted=x > 0.777)
    [found] = slices_of(frame, ["number_0", "near"])
    assert overlap(frame, found) > 0.95


def test_a_fault_beside_a_common_value_hides_no_other():
    x = pl.col("number_0")
    frame = faulty(pl.when(x > 1).then(0.6).when(a == "a").then(0.3).otherwise(0.1), rows=5000)
    found = slices_of(frame.with_columns(number_0=x * (x > 1)))
    assert found == ["number_0 >= 1", "word_0 = 'a'"]


def test_a_part_that_is_far_worse_than_its_slice_is_found_too():
    rates = pl.when(a == "a", b == "b").then(0.95).when(a == "a").then(0.5).otherwise(0.1)
    assert slices_of(faulty(rates)) == ["word_0 = 'a'", "word_0 = 'a' AND word_1 = 'b'"]


def test_depth_is_the_most_features_in_a_slice():
    frame = faulty(pl.when(a == "a", b == "b", pl.col("number_0") >= 0).then(0.9).otherwise(0.05))
    assert slices_of(frame, depth=3) == ["word_0 = 'a' AND word_1 = 'b' AND number_0 >= 0"]
    assert slices_of(frame, depth=1)[0] in ("word_0 = 'a'", "word_1 = 'b'")


def test_the_figures_are_those_of_the_slice_against_the_rest():
    frame = faulty(pl.when(a == "a").then(0.2).otherwise(0.1), rows=4000)
    result = hm.find_slices_in_detail(frame, "y", "p", features="word_0")
    wrong, inside = (frame["y"] != frame["p"]).to_numpy(), (frame["word_0"] == "a").to_numpy()
    table = [[(wrong & x).sum(), (~wrong & x).sum()] for x in (inside, ~inside)]
    [found] = result.summary.to_dicts()
    assert result.searched["slices_tried"].item() == 10
    assert found["p_adjusted"] == pytest.approx(10 * fisher_exact(table, "greater")[1], rel=0.05)
    excess = wrong[inside].sum() - inside.sum() * wrong[~inside].mean()
    assert found["excess_errors"] == pytest.approx(excess)


def test_the_order_of_the_rows_changes_nothing():
    frame = faulty(pl.when(pl.col("number_0") > 2).then(0.5).otherwise(0.1), rows=60_000)
    [found] = slices_of(frame, "number_0")
    assert slices_of(frame.sort("number_0"), "number_0") == [found] == ["number_0 >= 2"]


def test_frequency_weights_count_as_rows():
    frame = faulty(pl.when(a == "a").then(0.15).otherwise(0.1))
    counts = frame.group_by("word_0", "y", "p").len("n")
    options = {"features": "word_0", "weight": "n"}
    found = hm.find_slices(counts, **options, weight_kind="frequency").drop("rows")
    expected = hm.find_slices(frame, features="word_0").drop("rows")
    assert found.row(0) == pytest.approx(expected.row(0))
    assert (
        hm.find_slices(counts, **options).columns == hm.find_slices(frame[:0], features=FEW).columns
    )
    assert hm.find_slices(counts, **options).is_empty()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 4}, "1, 2 or 3"),
        ({"metric": "f1_macro"}, "Use accuracy or"),
        ({"metric": "roc_auc"}, "Use accuracy or"),
        ({"metric": "recall"}, "Give `positive`"),
        ({"metric": "recall", "positive": 7}, "7"),
        ({"cluster": "word_4"}, "cannot allow for `cluster`"),
        ({"metric": ["accuracy", "recall"]}, "one metric"),
        ({"features": []}, "is empty"),
        ({"features": "wrd_0"}, "word_0"),
        ({"features": pl.col("word_0")}, "names of columns"),
        ({"features": "list"}, "holds List"),
        ({"features": "number_0:day"}, "only a time"),
        ({"by": "number_0"}, r"would try [\d,]+ slices.*fewer groups"),
    ],
)
def test_refusals(options, message):
    frame = faulty(pl.lit(0.1), rows=2000).with_columns(list=[1])
    with pytest.raises(hm.HitmissError, match=message):
        hm.find_slices(frame, **options)


def test_too_many_features_are_refused_before_a_row_is_read():
    columns = {f"x{i}": pl.col("y").cast(pl.Int8) for i in range(40)}
    unreadable = pl.LazyFrame({"y": ["a"], "p": ["a"]}).with_columns(**columns)
    with pytest.raises(hm.HitmissError, match="40 features at depth 3 make 10,700 combinations"):
        hm.find_slices(unreadable, depth=3)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_large_file_is_refused_by_its_first_rows(tmp_path, suffix):
    i, path = pl.int_range(pl.len()), tmp_path / f"log.{suffix}"
    frame = faulty(pl.lit(0.1), rows=210_000).select("y", "p", "number_0", "number_1", g=i % 15_000)
    frame = frame.with_columns(w=pl.when(i == i.max()).then(-1.0).otherwise(1))  # never reached
    getattr(frame, f"write_{suffix}")(path)
    with pytest.raises(hm.HitmissError, match=r"would try [\d,]+ slices.*than the 15,000 found"):
        hm.find_slices(
            path, features=["number_0", "number_1", "w"], by="g", weight="w", where="y < 2"
        )


def test_first_rows_that_cannot_be_read_alone_refuse_nothing(tmp_path):
    is_late = pl.int_range(pl.len()) >= 21_000
    day = pl.when(is_late).then(pl.lit("25/02/2027")).otherwise(pl.lit("01/02/2027"))
    frame = faulty(pl.when(is_late).then(0.5).otherwise(0.1), rows=22_000)
    frame.select("y", "p", day=day, padding=pl.lit("x" * 500)).write_csv(tmp_path / "log.csv")
    assert hm.find_slices(tmp_path / "log.csv", features="day")["rows"].to_list() == [1000]


def test_one_of_many_whole_numbers_is_named_as_such():
    shop = pl.int_range(pl.len()) % 100
    frame = faulty(pl.when(shop == 57).then(0.6).otherwise(0.1), rows=10_000)
    assert slices_of(frame.with_columns(shop=shop), "shop") == ["shop = 57"]


def test_a_column_that_records_the_outcome_gets_a_note():
    frame = faulty(pl.when(a == "a").then(0.5).otherwise(0.1), rows=2000)
    frame = frame.with_columns(correct=pl.col("y") == pl.col("p"))
    [note] = hm.find_slices_in_detail(frame, features=["word_0", "correct"]).notes
    assert "nothing but errors" in note
    assert not hm.find_slices_in_detail(frame, features="word_0").notes


def test_a_column_is_not_taken_for_one_that_the_search_makes():
    with pytest.raises(hm.HitmissError, match='"hm_wrong" itself'):
        hm.find_slices(faulty(pl.lit(0.1), rows=100).with_columns(hm_wrong=1))
