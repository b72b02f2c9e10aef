"""One native call against every peer variant."""

import contextlib
import os
import sys
from collections.abc import Callable

import numpy as np

from pyedge.arrays import Floats
from pyedge.graph import Graph
from pyedge.metrics import rmse
from pyedge.timing import in_turn, time_calls
from pyedge_export.gate import LIMIT
from tasks import print_table


def race(
    name: str,
    native: Callable,
    graph: Graph,
    x: Floats,
    error: Floats,
    everything: bool,
    native_rows: Floats | None = None,
) -> tuple[list[str], Callable]:
    """A table row, and the fastest peer within the gate. `graph` is float, with RMSE `error`.

    With `native_rows`, the native call takes those and does more than `graph`, so it is not gated.
    """
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read on import
    from peers import peer_variants

    rows, expected = list(x[:, None]), graph.evaluate(x)
    with contextlib.redirect_stdout(sys.stderr):  # the quantisers talk
        calls = {"native": native, **dict(peer_variants(graph, x))}
    shares = {
        label: (rmse(np.vstack([call(row) for row in rows]) - expected) / (LIMIT * error)).max()
        for label, call in calls.items()
        if label != "native" or native_rows is None
    }
    timed = {label: in_turn(call, rows) for label, call in calls.items()}
    if native_rows is not None:
        timed["native"], shares["native"] = in_turn(native, list(native_rows[:, None])), 0
    times = time_calls(timed, 0.3)
    if everything:
        print_table(
            [name, "Median, us", "Share of the gate's limit"],
            [[label, f"{t.median:.1f}", f"{shares[label]:.2f}"] for label, t in times.items()],
        )
    ours = times.pop("native").median
    best = min((label for label in times if shares[label] <= 1), key=lambda k: times[k].median)
    failing, theirs = "" if shares["native"] <= 1 else " (fails the gate)", times[best].median
    return [name, f"{ours:.3g}{failing}", best, f"{theirs:.3g}", f"{theirs / ours:.2f}x"], calls[
        best
    ]
