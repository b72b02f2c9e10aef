"""Training the network, and the linear members that go with it."""

import math

import numpy as np
import torch
from torch import Tensor

from pyedge.arrays import Mask
from pyedge.errors import InputError
from pyedge.metrics import rmse
from pyedge_training.assembly import TrainedMember
from pyedge_training.descent import Schedule, fit_network, mixed, seeded
from pyedge_training.inception.network import InceptionNet
from pyedge_training.inception.settings import InceptionSettings
from pyedge_training.linear_members import ridge_member
from pyedge_training.preparation import MIN_POINTS, parse_steps, prepare
from pyedge_training.problem import Problem

# Preprocessing that helps on one instrument can hurt on the next, so each view is a member, and a
# recalibration weighs them again.
_LINEAR_VIEWS = {"raw": "none", "slope": "d1", "scatter": "snv+d1"}
_MIXING, _NOISE = 0.5, 0.05


def train_inception(
    problem: Problem, validation: Mask, settings: InceptionSettings
) -> list[TrainedMember]:
    samples, labels = problem.samples, problem.labels
    if len(samples.schema.axis) < MIN_POINTS:
        raise InputError(
            f"the network needs spectra of at least {MIN_POINTS} wavelengths, in columns named by "
            f"their wavelength, but there are {len(samples.schema.axis)}. Use --method pls."
        )
    has_others = len(samples.schema.inputs) > len(samples.schema.axis)
    linear = {}
    for name, view in _LINEAR_VIEWS.items() if settings.extended or has_others else ():
        prepared = prepare(name, problem, parse_steps(view))
        note = f"ridge regression, preprocessing {view}"
        linear[view] = ridge_member(name, prepared, problem, note)
    preprocess = settings.preprocess or min(
        ("d1", "snv+d1"), key=lambda view: np.log(rmse(linear[view].held_out - labels)).mean()
    )
    return [_train_network(problem, validation, preprocess, settings), *linear.values()]


def _train_network(
    problem: Problem, validation: Mask, preprocess: str, settings: InceptionSettings
) -> TrainedMember:
    prepared = prepare("network", problem, parse_steps(preprocess), settings.extended, others=False)
    x, schedule = prepared.rows, _schedule(settings, int((~validation).sum()))
    with seeded(problem.seed):
        network = InceptionNet(x.shape[1], problem.labels.shape[1], settings)
        held_out, epoch = fit_network(network, x, problem, schedule, validation, settings.extended)
    kind = "plain CNN" if settings.plain else "BDSER-InceptionNet"
    note = f"{kind}, preprocessing {preprocess}, epoch {epoch} of {schedule.epochs}"
    return TrainedMember(network.lower(prepared.graph, "network", prepared.value), held_out, note)


def _schedule(settings: InceptionSettings, rows: int) -> Schedule:
    batches = math.ceil(rows / settings.batch_size)
    epochs = settings.epochs or math.ceil(np.clip(40 * batches, 1500, 4000) / batches)
    if not settings.extended:
        return Schedule(epochs, settings.batch_size, settings.rate, "plateau")
    return Schedule(
        epochs,
        settings.batch_size,
        settings.rate,
        weight_decay=0.01,
        freeze_norms_at=0.6,
        augment=_mix_spectra,
    )


def _mix_spectra(x: Tensor, y: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Absorbances add (Beer's law), so a sample plus part of a difference of two is a sample."""
    spectra, wanted = mixed(x, y, rows, _MIXING)
    return spectra + _NOISE * torch.randn_like(spectra), wanted
