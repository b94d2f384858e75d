"""Every metric, declared once, in terms that name no engine."""

from hitmiss.metrics import of_classes, of_pairs, of_scores  # noqa: F401 (they fill the registry)
from hitmiss.metrics.registry import METRICS, OF_SCORES, Metric, metric, needing, of_labels

__all__ = ["METRICS", "OF_SCORES", "Metric", "metric", "needing", "of_labels"]
