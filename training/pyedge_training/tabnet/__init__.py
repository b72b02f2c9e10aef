"""Screening for rare events: TabNet, the members beside it, and their calibration."""
