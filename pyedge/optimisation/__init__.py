"""Advice on settings. Nothing here writes to a plant."""

from pyedge.optimisation.advice import Advice, optimise

__all__ = ["Advice", "optimise"]
