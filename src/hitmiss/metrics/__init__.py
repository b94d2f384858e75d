"""Every metric, declared once, in terms that name no engine."""

from hitmiss.metrics import of_classes  # noqa: F401 (fills the registry)
from hitmiss.metrics.registry import METRICS, Metric, metric

__all__ = ["METRICS", "Metric", "metric"]
