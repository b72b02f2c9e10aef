"""Refitting a model's heads from lab values, with NumPy and the native trainer alone."""

from pyedge.recalibration.report import Report
from pyedge.recalibration.trainers import HeadSettings

__all__ = ["HeadSettings", "Report"]
