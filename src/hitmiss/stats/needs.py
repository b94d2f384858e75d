"""What intervals and tests need of the counts, and what is said where it is lacking."""

from __future__ import annotations

from collections.abc import Sequence

from hitmiss.errors import HitmissError, listing
from hitmiss.tally.counts import Tally
from hitmiss.tally.storage import HowCounted

# With fewer, a variance between clusters is itself too uncertain.
LEAST_CLUSTERS = 10
TYPICAL_ROWS = 10
NO_SQUARES = (
    "Intervals and tests with sampling weights need the sums of their squares, which these counts "
    "lack: hitmiss 0.1.0 did not save them, and weights beyond 1e140 or 1e-140 have none. Count "
    'again or, if a row stands for that many rows, give weight_kind="frequency".'
)


def is_sampled(how: HowCounted) -> bool:
    return how.weighted and how.weight_kind != "frequency"


def lacks_squares(how: HowCounted) -> bool:
    return is_sampled(how) and not how.has_squares


def check_clusters(tally: Tally) -> None:
    if tally.how.cluster and 0 < (found := tally.scored_clusters) < LEAST_CLUSTERS:
        raise HitmissError(
            f'Column "{tally.how.cluster}" has too few clusters for an interval or a test: '
            f"{found}, where at least {LEAST_CLUSTERS} are needed. To score each one, use `by`."
        )


def few_clusters(name: str | None, lacking: int, groups: int) -> str:
    return (
        f'There are no intervals or p-values{_among(lacking, groups)}: "{name}" has fewer than '
        f"{LEAST_CLUSTERS} clusters there."
    )


def thin_classes(names: Sequence[str], thin: int, groups: int) -> str:
    return (
        f"There is no interval for {listing(list(names))}{_among(thin, groups)}: most classes have "
        f"under {TYPICAL_ROWS} rows and many have one or none, so classes that these rows missed "
        "could move an average over classes anywhere. Score more rows, or go by accuracy."
    )


def no_spread(names: Sequence[str]) -> str:
    return (
        f"Some bounds of {listing(list(names))} are null: with one class, or no answers or weight, "
        "no row could have changed the value, so these rows say nothing of its spread."
    )


def _among(some: int, groups: int) -> str:
    return f" in {some:,} of {groups:,} groups" if groups > 1 else ""
