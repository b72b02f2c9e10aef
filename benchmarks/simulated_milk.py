"""Simulated tankers of raw milk, with the eight inputs of the milk paper but none of its data."""

import numpy as np
import pandas as pd

RULE = "abs(TS - (Fat + SNF)) <= 0.5"
TARGET = "stability"


def tankers(rows: int, seed: int, level: float = -6.5) -> pd.DataFrame:
    """Acidity, and warm milk that is short of protein, raise the risk. `risk` is the truth.

    About one tanker in 35 fails at the usual `level`, and one in 1,100 at RARE.
    """
    random = np.random.default_rng(seed)
    fat, protein, lactose, acidity, warmth, noise = random.normal(size=(6, rows))
    frame = pd.DataFrame(
        {
            "Protein": 3.3 + 0.15 * protein,
            "Fat": 3.9 + 0.3 * (0.9 * fat + 0.44 * protein),
            "Lactose": 4.8 + 0.1 * lactose,
            "Acidity": 14 + 0.8 * acidity,
            "MTemp": 4 + 0.9 * warmth,
        }
    )
    frame["SNF"] = frame["Protein"] + frame["Lactose"] + random.normal(0.7, 0.04, rows)
    frame["TS"] = frame["Fat"] + frame["SNF"] + random.normal(0, 0.1, rows)
    frame["RD"] = 1030 + 2 * (frame["SNF"] - 8.8) + 0.5 * noise
    log_odds = level + 2.2 * acidity + 1.6 * np.maximum(warmth - protein - 0.5, 0)
    risk = 1 / (1 + np.exp(-log_odds))
    verdict = np.where(random.random(rows) < risk, "fail", "pass")
    return frame.round(2).assign(**{TARGET: verdict, "risk": risk})


RARE = -10.92
