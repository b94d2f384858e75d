"""One column in two roles."""

import polars as pl
import pytest

import hitmiss as hm

ROWS = pl.DataFrame({"y": [0, 1], "p": [0, 1], "q": [1, 1], "s": [0.1, 0.9], "t": [0.4, 0.3]})


@pytest.mark.parametrize(
    ("cluster", "role"), [("y", "the truth"), ("p", "a prediction"), (pl.col("s"), "a score")]
)
def test_a_cluster_has_no_other_role(cluster, role):
    with pytest.raises(hm.HitmissError, match=f"is also {role}"):
        hm.evaluate(ROWS, "y", "p", score="s", positive=1, cluster=cluster)


def test_two_scores_are_two_columns():
    with pytest.raises(hm.HitmissError, match='both "s", so they cannot differ'):
        hm.compare(ROWS, "y", baseline_score="s", candidate_score="s", positive=1)
