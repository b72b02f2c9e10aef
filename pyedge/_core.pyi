from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats, Indices, Mask

PLAN_VERSION: int
_Codes = NDArray[np.uint8]
_Layers = Sequence[tuple[Floats, Floats, int, bool, float]]
_Alignment = tuple[float, Floats, Sequence[float]] | None

class PlanError(ValueError): ...

class Program:
    def __init__(self, plan: bytes, inputs: Sequence[str], outputs: Sequence[str]) -> None: ...
    def output_shape(self, index: int) -> tuple[int, int]: ...
    def try_one(self, x: object) -> Floats | None: ...
    def try_sound(self, x: object) -> Floats | None: ...
    def run(self, inputs: Sequence[Floats]) -> tuple[list[Floats], NDArray[np.uint8]]: ...

def buffer_bytes() -> int: ...
def absorbance(
    dark: Floats, white: Floats, sample: Floats, full_scale: float, max_noise: float
) -> tuple[Floats, float, str]: ...

class Optimiser:
    def __init__(self, adam: bool, momentum: float, anchor_decay: float) -> None: ...

class Perceptron:
    def __init__(self, layers: _Layers) -> None: ...
    def predict(self, features: Floats, offsets: Floats | None) -> Floats: ...
    def layer(self, index: int) -> tuple[Floats, Floats]: ...
    def gradient(self, index: int) -> tuple[Floats, Floats]: ...

class _Trainer:
    head: Perceptron
    def train(
        self, features: Floats, offsets: Floats | None, labels: Floats, epochs: int, rate: float
    ) -> None: ...

class HeadTrainer(_Trainer):
    def __init__(
        self,
        layers: _Layers,
        optimiser: Optimiser,
        batch_size: int,
        seed: int,
        marginal: _Alignment,
        conditional: _Alignment,
    ) -> None: ...
    def differentiate(self, features: Floats, offsets: Floats | None, labels: Floats) -> None: ...

class AdversarialTrainer(_Trainer):
    discriminator: Perceptron
    def __init__(
        self,
        layers: _Layers,
        optimiser: Optimiser,
        batch_size: int,
        seed: int,
        discriminator: _Layers,
        weight: float,
        rate: float,
        unlabelled_batch: int,
    ) -> None: ...

class MovingAverage:
    def __init__(self, channels: int, alpha: float, m: int) -> None: ...
    def push(self, rows: Floats) -> Floats: ...

class Windower:
    def __init__(self, length: int, signals: int, period: float, max_gap: float) -> None: ...
    def cut(self, times: Floats, rows: Floats, wanted: Mask) -> tuple[Floats, _Codes]: ...
    def readings(self) -> tuple[Floats, Floats]: ...

class LabFeedback:
    def __init__(
        self, settings: Floats, alpha: float, m: int, max_gap: float, history: int
    ) -> None: ...
    def levels(self, times: Floats, values: Floats, labs: Floats, delay: float) -> Floats: ...
    def add(
        self, target: int, sampled_at: float, usable_from: float, value: float, model_value: float
    ) -> bool: ...
    def history(self) -> tuple[Floats, Floats]: ...
    def labs(self) -> Floats: ...

class Stream:
    windower: Windower
    feedback: LabFeedback
    def __init__(
        self,
        length: int,
        signals: int,
        period: float,
        feedback: LabFeedback,
        max_gap: float,
        fed_half_width: Sequence[float],
        frozen_after: Sequence[float],
        lab_delay: float,
    ) -> None: ...
    held: list[tuple[float, float]]
    def start_batch(self) -> None: ...
    def try_push(
        self, program: Program, time: float, row: object, only_complete: bool
    ) -> tuple[Floats, Floats, Floats, int, float, float] | None: ...
    def finish(
        self,
        times: Floats,
        rows: Floats,
        states: _Codes,
        faults: _Codes,
        values: Floats,
        qualified: Floats,
        labs: Floats,
    ) -> tuple[Floats, Indices, int]: ...

OUTCOMES: list[tuple[str, str]]

def verdicts(faults: _Codes, findings: Floats) -> Indices: ...
def moving_average_weights(alpha: float, m: int) -> list[float]: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
def decode_plan(
    plan: bytes,
) -> tuple[list[tuple[str, str, str, list[str], dict[str, int]]], dict[str, NDArray[Any]]]: ...
def route(x: Floats, centroids: Floats, with_squares: bool) -> tuple[Indices, Floats, Floats]: ...
def mmd(
    x: Floats, y: Floats, bandwidths: Sequence[float], with_gradient: bool
) -> tuple[float, Floats, Floats]: ...
