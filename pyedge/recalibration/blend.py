"""The combiner: a weighted mean of the members, in the targets' units."""

import numpy as np

from pyedge.arrays import Floats, Tensors
from pyedge.graph import INPUT, OUTPUT, Graph, named
from pyedge.metrics import rmse, series_error

# A process wanders outside its past, where a network fails worse than a line and than validation
# shows. So it must clearly win to get much of a share.
_SERIES_NETWORK_ODDS = 0.15


def blend_shares(held_out: Floats, labels: Floats, graph: Graph) -> Floats:
    """[members, targets] from [members, rows, targets]: equal with few labels, sharper with many.

    Picking the best member on few rows loses to averaging, so a member's share only falls with its
    relative squared error, to the power of the root of the row count.
    """
    is_series = "signals" in graph.op(INPUT).attributes
    errors = np.array([(series_error if is_series else rmse)(m - labels) for m in held_out]) + 1e-12
    errors[np.isnan(errors)] = 1e12
    shares = (errors / errors.min(axis=0)) ** (-2 * np.sqrt(np.isfinite(labels).sum(axis=0)))
    if is_series:
        shares[[not member.is_linear for member in graph.members]] *= _SERIES_NETWORK_ODDS
    return np.asarray(shares / shares.sum(axis=0))


def blended(held_out: Floats, shares: Floats) -> Floats:
    return np.asarray((np.where(shares[:, None] > 1e-9, held_out, 0) * shares[:, None]).sum(axis=0))


def combiner_tensors(shares: Floats, summaries: Tensors) -> Tensors:
    weight = np.hstack([np.diag(share * summaries["target.spread"]) for share in shares])
    return named(OUTPUT, weight=weight, bias=summaries["target.mean"])


def standardised(labels: Floats, summaries: Tensors) -> Floats:
    return np.asarray((labels - summaries["target.mean"]) / summaries["target.spread"])
