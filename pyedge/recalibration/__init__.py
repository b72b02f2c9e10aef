"""Refitting a model's heads from lab values, with NumPy and the native trainer alone."""

from pyedge.recalibration.head import HeadSettings
from pyedge.recalibration.report import Report

__all__ = ["HeadSettings", "Report"]
