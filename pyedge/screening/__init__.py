"""Screening on the device: classes, the threshold, scores and recalibration, on NumPy alone."""
