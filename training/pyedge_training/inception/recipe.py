"""Training the network, and the linear members that go with it."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pyedge.arrays import Floats, Mask
from pyedge.errors import InputError
from pyedge_training.assembly import TrainedMember
from pyedge_training.descent import Schedule, descend, predict, seeded
from pyedge_training.inception.network import InceptionNet
from pyedge_training.inception.settings import InceptionSettings
from pyedge_training.linear_members import ridge_member
from pyedge_training.preparation import MIN_POINTS, parse_steps, prepare
from pyedge_training.samples import Samples

# Preprocessing that helps on one instrument can hurt on the next, so each view is a member, and a
# recalibration weighs them again.
_LINEAR_VIEWS = {"raw": "none", "slope": "d1", "scatter": "snv+d1"}
_MIXING, _NOISE = 0.5, 0.05


def train_inception(
    samples: Samples,
    labels: Floats,
    validation: Mask,
    settings: InceptionSettings,
    seed: int,
    progress: bool,
) -> list[TrainedMember]:
    if len(samples.schema.axis) < MIN_POINTS:
        raise InputError(
            f"the network needs spectra of at least {MIN_POINTS} wavelengths, in columns named by "
            f"their wavelength, but there are {len(samples.schema.axis)}. Use --method pls."
        )
    members = [_train_network(samples, labels, validation, settings, seed, progress)]
    has_others = len(samples.schema.inputs) > len(samples.schema.axis)
    for name, view in _LINEAR_VIEWS.items() if settings.extended or has_others else ():
        prepared = prepare(name, samples, parse_steps(view), autoscale=False)
        note = f"ridge regression, preprocessing {view}"
        members.append(ridge_member(name, prepared, labels, samples.groups, seed, note))
    return members


def _train_network(
    samples: Samples,
    labels: Floats,
    validation: Mask,
    settings: InceptionSettings,
    seed: int,
    progress: bool,
) -> TrainedMember:
    steps = parse_steps(settings.preprocess)
    prepared = prepare("network", samples, steps, autoscale=settings.extended, others=False)
    x, schedule = prepared.rows, _schedule(settings, int((~validation).sum()))
    held_out = np.full(labels.shape, np.nan)
    with seeded(seed):
        network = InceptionNet(x.shape[1], labels.shape[1], settings)
        epoch = descend(network, x, labels, schedule, validation, "Training" if progress else None)
        held_out[validation] = predict(network, x[validation])
        if settings.extended:  # lab values are scarce, so the held-out ones are learned too
            finish = replace(
                schedule, epochs=math.ceil(epoch / 4), rate=schedule.rate / 3, freeze_norms_at=0
            )
            descend(network, x, labels, finish, None, "Finishing" if progress else None)
    kind = "plain CNN" if settings.plain else "BDSER-InceptionNet"
    note = f"{kind}, preprocessing {settings.preprocess}, epoch {epoch} of {schedule.epochs}"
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
    a, b = torch.randint(len(x), (2, len(rows)), device=x.device)
    difference = y[a] - y[b]
    # Mixing must not cost a row the labels that it has.
    usable = (difference.isfinite() | y[rows].isnan()).all(dim=1, keepdim=True)
    amount = _MIXING * torch.randn(len(rows), 1, device=x.device) * usable
    spectra = x[rows] + amount * (x[a] - x[b])
    return spectra + _NOISE * torch.randn_like(spectra), y[rows] + amount * difference.nan_to_num()
