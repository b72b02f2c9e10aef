import numpy as np

from pyedge._core import numbers_as_text


def test_every_number_reads_back_exactly():
    values = np.random.default_rng(0).integers(0, 1 << 32, 50_000, np.uint32).view(np.float32)
    values = values[~np.isnan(values)]
    np.testing.assert_array_equal(np.array(numbers_as_text(values), np.float32), values)


def test_numbers_are_short_and_a_missing_one_is_an_empty_cell():
    values = np.array([0, 100_000, 0.1, -195.25, 1e-4, 2.5e-7, 3e12, np.nan], np.float32)
    wanted = ["0.0", "100000.0", "0.1", "-195.25", "0.0001", "2.5e-07", "3e+12", ""]
    assert numbers_as_text(values) == wanted
