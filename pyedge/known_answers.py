"""Made-up inputs with recorded outputs, which catch a wrong answer on an odd CPU at load."""

import numpy as np

from pyedge.arrays import Floats
from pyedge.graph import DISTANCE, INPUT, Graph
from pyedge.model import Model

_ROWS = 4


def synthetic_inputs(graph: Graph, rows: int = _ROWS) -> Floats:
    """Plausible raw inputs, drawn from the training data's principal components."""
    loadings, variance = graph.tensor(DISTANCE, "loadings"), graph.tensor(DISTANCE, "variance")
    history = graph.op(INPUT).attributes["width"] // loadings.shape[1]
    # A window drifts from one draw to another.
    ends = np.random.default_rng(0).standard_normal((2, rows, len(variance))) * np.sqrt(variance)
    scores = np.linspace(ends[0], ends[1], history, axis=1)
    drawn = graph.tensor(DISTANCE, "centre") + scores @ loadings / graph.tensor(DISTANCE, "gain")
    return np.asarray(drawn, np.float32).reshape(rows, -1)


def agree(model: Model, expected: Floats, found: Floats, native: bool) -> bool:
    """Int8 rounding differs a little between CPUs, and more between runtimes."""
    spread = model.summaries["target.spread"]
    tolerance = (0.25 if native else 1.0) * model.rmse + 1e-3 * spread + 1e-5 * np.abs(expected)
    return bool((np.abs(found - expected) <= tolerance).all())
