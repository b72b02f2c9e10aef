import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyedge import InputError, kernels

pytestmark = pytest.mark.usefixtures("instruction_set")
seeds = st.integers(0, 2**32 - 1)


@given(
    seeds, st.integers(1, 400), st.integers(1, 40), st.sampled_from([1, 1.3, 2]), st.integers(1, 25)
)
def test_wma_follows_its_formula_and_is_the_same_one_row_at_a_time(seed, rows, channels, alpha, m):
    x = np.random.default_rng(seed).normal(size=(rows, channels)).astype(np.float32)
    weights = float(alpha) ** np.arange(m)
    expected = [
        np.average(x[max(0, n - m + 1) : n + 1], 0, weights[-(n + 1) :]) for n in range(rows)
    ]
    found = kernels.wma(x, alpha, m)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    average = kernels.MovingAverage(channels, alpha, m)
    np.testing.assert_array_equal([average.push(row) for row in x], found)


def test_wma_has_the_papers_defaults():
    assert kernels.wma([0] * 20 + [1023])[-1] == pytest.approx(512)


@given(seeds, st.integers(1, 200), st.integers(1, 5), st.integers(1, 12))
def test_windows_hold_the_latest_reading_and_never_span_a_gap(seed, rows, channels, length):
    random = np.random.default_rng(seed)
    times = np.cumsum(
        random.choice([0.3, 0.7, 1, 1, 1, 1.2, 2, 3, 9], rows) + random.random(rows) / 99
    )
    x = random.normal(size=(rows, channels)).astype(np.float32)
    x[random.random(rows) < 0.1, 0] = np.nan
    found, windower, run = kernels.windows(x, length, times), kernels.Windower(length, channels), []
    for row, time in enumerate(times):
        np.testing.assert_array_equal(windower.push(x[row], time), found[row])
        if np.isnan(x[row, 0]):
            assert np.isnan(found[row]).all()
            continue
        run = [*run, row] if run and time - times[run[-1]] <= 3.5 else [row]
        earlier = [
            [r for r in run if times[r] <= time - back + 0.5] for back in range(length)[::-1]
        ]
        np.testing.assert_array_equal(found[row], x[[(rows or run[:1])[-1] for rows in earlier]])
        assert windower.is_full == bool(earlier[0])


def test_windows_are_cut_only_where_asked_in_any_order_of_time():
    x = np.arange(10.0)
    assert kernels.windows(x, 3, rows=[5, 1])[..., 0].tolist() == [[3, 4, 5], [0, 0, 1]]
    assert kernels.windows(x[::-1], 2, time=x[::-1], rows=[0])[..., 0].tolist() == [[8, 9]]


def test_much_faster_readings_still_fill_a_window():
    times = np.arange(0, 30, 0.01)
    last = kernels.windows(times, 21, times, rows=[-1])[0, :, 0]
    np.testing.assert_allclose(last, times[-1] - np.arange(21)[::-1], atol=0.51)


@pytest.mark.parametrize(
    "call",
    [
        lambda: kernels.wma([1], alpha=0),
        lambda: kernels.wma([1], m=0),
        lambda: kernels.windows([1], 0),
    ],
)
def test_senseless_sizes_are_refused(call):
    with pytest.raises(InputError):
        call()
