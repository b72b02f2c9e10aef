"""What a few held-out errors do and do not show."""

from statistics import NormalDist

import numpy as np

from pyedge.arrays import Floats, Mask
from pyedge.metrics import mean_error, rmse

COVERAGE = 0.9
TO_ACCEPT, TO_REFUSE = 0.975, 0.9  # the confidence needed for a change, and against one
# Held-out errors also chose the blend and passed the guard, so few of them are too small.
_OPTIMISM = 2.5
_GROSS = 4.0  # robust standard deviations
_CONFORMAL_ROWS = 30  # with fewer, an order statistic is too noisy


def student_quantile(probability: float, freedom: int) -> float:
    """Exact for one and two degrees of freedom, and by the Cornish-Fisher series above."""
    if freedom <= 1:
        return float(np.tan(np.pi * (probability - 0.5)))
    if freedom == 2:
        return float((2 * probability - 1) / np.sqrt(2 * probability * (1 - probability)))
    z = NormalDist().inv_cdf(probability)
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96)
    last = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + sum(term / freedom**power for power, term in enumerate((*terms, last), 1))


def clearly_smaller(errors: Floats, others: Floats, confidence: float = TO_ACCEPT) -> Mask:
    """For each target, whether `errors` are smaller than `others` by a paired, one-sided t-test.

    It compares their sizes: among squares, one upset would hide any gain.
    """
    verdicts = []
    for gains in (np.abs(others, dtype=float) - np.abs(errors)).T:
        known = gains[np.isfinite(gains)]
        doubt = known.std(ddof=1) / np.sqrt(len(known)) if len(known) > 1 else np.inf
        verdicts.append(
            len(known) > 1 and known.mean() > doubt * student_quantile(confidence, len(known) - 1)
        )
    return np.array(verdicts, bool)


def stated_rmse(errors: Floats, earlier: Floats | float = 0.0) -> Floats:
    """Few errors can be small by luck, so they never lower the `earlier` figure."""
    counts, found = np.isfinite(errors).sum(axis=0).clip(1), rmse(errors)
    cautious = np.fmax(found * (1 + _OPTIMISM / counts), earlier)
    return np.where(counts < _CONFORMAL_ROWS, cautious, found)


def half_widths(errors: Floats, earlier: Floats | float = 0.0) -> Floats:
    """For each target, the half width of an interval that covers 90% of such errors."""
    widths = []
    for column, spread in zip(np.abs(errors).T, stated_rmse(errors, earlier), strict=True):
        known = np.sort(column[np.isfinite(column)])
        if len(known) >= _CONFORMAL_ROWS:
            widths.append(known[int(np.ceil((len(known) + 1) * COVERAGE)) - 1])
        else:
            widths.append(spread * student_quantile((1 + COVERAGE) / 2, len(known)))
    return np.array(widths)


def unrelated(labels: Floats, errors: Floats, base_errors: Floats, usual: Floats) -> Mask:
    """For each target, whether its lab values look as if they belong to other samples.

    They vary well beyond the model's usual error, yet neither the old model nor the refit follows
    them. The refit's "gain" is then only that of predicting their mean.
    """
    spread, old_spread = (rmse(values - mean_error(values)) for values in (labels, base_errors))
    enough = np.isfinite(labels).sum(axis=0) >= 6
    return np.asarray(
        enough & (spread > 3 * usual) & (old_spread > spread) & (rmse(errors) > 0.8 * spread)
    )


def gross_errors(values: Floats, labels: Floats, usual: Floats, least: Floats) -> Mask:
    """Lab values too far from the others' pattern to be real, such as another sample's.

    `values` are the model's and `usual` is its RMSE. No error under `least` counts, unless moving
    the decimal point mends it.
    """
    gross = np.zeros(labels.shape, bool)
    for target, (value, lab) in enumerate(zip(values.T, labels.T, strict=True)):
        errors = value - lab
        known = errors[np.isfinite(errors)]
        if len(known) < 3:
            continue
        middle = np.median(known)
        scatter = max(1.4826 * np.median(np.abs(known - middle)), usual[target])
        off = np.abs(errors - middle)
        mended = np.minimum(*(np.abs(value - lab * slip - middle) for slip in (10, 0.1)))
        is_slip = mended < np.minimum(3 * scatter, off / 4)
        # The median of a few deviations may be small by luck.
        is_far = off > (_GROSS + 16 / len(known)) * scatter
        gross[:, target] = is_far & (is_slip | (off > least[target]))
    return gross


def too_many_outside(errors: Floats, widths: Floats) -> Mask:
    """For each target, whether clearly more of the errors exceed its half width than should."""
    counts, outside = np.isfinite(errors).sum(axis=0), (np.abs(errors) > widths).sum(axis=0)
    expected = (1 - COVERAGE) * counts
    return np.asarray((counts >= 3) & (outside > expected + 2 * np.sqrt(expected * COVERAGE)))
