"""Models of a process: windows over timed readings, and lab values that come late."""
