"""What `evaluate(report=True)` returns.

A step gives its batch's `outcomes`, a `tally` adds them up on the host, and a report shows the
sums. The first two are imported on first use.
"""

from kerax.metrics.report.base import MultiOutputReport, Report
from kerax.metrics.report.binary import BinaryReport
from kerax.metrics.report.classes import ClassificationReport, MultiLabelReport
from kerax.metrics.report.regression import RegressionReport
from kerax.metrics.report.segmentation import SegmentationReport

__all__ = [
    "BinaryReport",
    "ClassificationReport",
    "MultiLabelReport",
    "MultiOutputReport",
    "RegressionReport",
    "Report",
    "SegmentationReport",
]
