"""From a spectrometer's raw counts to qualified readings, and recalibration with standards."""

from pyedge.handheld.guide import recalibrate_with_standards
from pyedge.handheld.instrument import DARK, WHITE, Handheld, Source, Spectrum

__all__ = ["DARK", "WHITE", "Handheld", "Source", "Spectrum", "recalibrate_with_standards"]
