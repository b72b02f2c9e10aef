from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyedge import _core
from random_graphs import layer
from torch_heads import adversarial_step, perceptron
from torch_references import mmd

pytestmark = pytest.mark.usefixtures("instruction_set")

ACTIVATIONS = (lambda x: x, torch.relu, torch.sigmoid, torch.tanh, torch.nn.functional.leaky_relu)


class Problem:
    """The same head and batch for the native trainer and for autograd."""

    def __init__(self, seed, sizes, rows, trainable, bandwidths):
        random = np.random.default_rng(seed)
        self.layers = [
            (*layer(random, outputs, inputs).values(), int(random.integers(5)), trains, 1.0)
            for (inputs, outputs), trains in zip(pairwise(sizes), trainable, strict=False)
        ]
        self.x, self.offsets = (random.normal(size=(rows, size)) for size in sizes[:2])
        self.y = random.normal(size=(rows, sizes[-1]))
        self.y[1:][random.random(self.y[1:].shape) < 0.3] = np.nan
        self.marginal = (0.7, random.normal(size=(9, sizes[-2])), bandwidths)
        self.conditional = (0.3, random.normal(size=(6, sizes[-1])), bandwidths)
        self.parameters = [
            [torch.tensor(array, requires_grad=entry[3]) for array in entry[:2]]
            for entry in self.layers
        ]

    def trainer(self, adam=True, decay=0.0):
        optimiser = _core.Optimiser(adam, 0.9, decay)
        return _core.HeadTrainer(
            self.layers, optimiser, len(self.x), 0, self.marginal, self.conditional
        )

    def loss(self, decay=0.0):
        values, pull = [torch.tensor(self.x)], 0
        for index, ((weight, bias), entry) in enumerate(
            zip(self.parameters, self.layers, strict=True)
        ):
            sums = values[-1] @ weight.T + bias + (torch.tensor(self.offsets) if index == 0 else 0)
            values.append(ACTIVATIONS[entry[2]](sums))
            pull += decay / 2 * (weight - torch.tensor(entry[0])).square().sum()
        known = torch.tensor(np.isfinite(self.y))
        loss = (values[-1][known] - torch.tensor(self.y)[known]).square().mean() + pull
        for value, term in ((values[-2], self.marginal), (values[-1], self.conditional)):
            loss = loss + term[0] * mmd(value, torch.tensor(term[1]), term[2])
        return loss


@given(
    st.integers(0, 2**32 - 1),
    st.lists(st.integers(1, 37), min_size=3, max_size=5),
    st.integers(1, 30),
    st.lists(st.booleans(), min_size=4, max_size=4).filter(lambda flags: any(flags[:2])),
    st.sampled_from([[], [1.0, 3.0]]),
)
def test_gradients_agree_with_autograd(seed, sizes, rows, trainable, bandwidths):
    problem = Problem(seed, sizes, rows, trainable, bandwidths)
    trainer = problem.trainer()
    trainer.differentiate(problem.x, problem.offsets, problem.y)
    problem.loss().backward()
    for index, parameters in enumerate(problem.parameters):
        for part, parameter in enumerate(parameters if trainable[index] else ()):
            np.testing.assert_allclose(
                trainer.head.gradient(index)[part], parameter.grad, atol=2e-5, rtol=1e-3
            )


@pytest.mark.parametrize("adam", [True, False])
def test_steps_agree_with_pytorchs_optimisers_and_frozen_layers_stay(adam):
    problem = Problem(3, [7, 19, 11, 2], 16, [True, False, True], [1.0])
    trainer = problem.trainer(adam, decay=0.1)
    trainer.train(problem.x, problem.offsets, problem.y, 12, 0.01)
    free = [p for parameters in problem.parameters for p in parameters if p.requires_grad]
    optimiser = torch.optim.Adam(free, 0.01) if adam else torch.optim.SGD(free, 0.01, momentum=0.9)
    for _ in range(12):
        optimiser.zero_grad()
        problem.loss(decay=0.1).backward()
        optimiser.step()
    for index, parameters in enumerate(problem.parameters):
        for found, wanted in zip(trainer.head.layer(index), parameters, strict=True):
            np.testing.assert_allclose(found, wanted.detach(), atol=2e-4)
    assert np.abs(trainer.head.layer(0)[0] - problem.layers[0][0]).max() > 1e-3


@pytest.mark.parametrize("adam", [True, False])
def test_adversarial_steps_agree_with_algorithm_1_in_pytorch(adam):
    random = np.random.default_rng(0)
    head, judge = (
        [
            (*layer(random, b, a).values(), 4 * (b != sizes[-1]), True, 1.0)
            for a, b in pairwise(sizes)
        ]
        for sizes in ([5, 17, 9, 2], [7, 11, 1])
    )
    x, y = random.normal(size=(30, 5)), random.normal(size=(30, 2))
    y[10:], y[3, 1] = np.nan, np.nan
    trainer = _core.AdversarialTrainer(
        head, _core.Optimiser(adam, 0.9, 0), 10, 0, judge, 0.5, 0.02, 20
    )
    trainer.train(x, None, y, 8, 0.01)

    networks = [perceptron(layers, torch.float64) for layers in (head, judge)]
    kind = torch.optim.Adam if adam else partial(torch.optim.SGD, momentum=0.9)
    optimisers = [
        kind(n.parameters(), rate) for n, rate in zip(networks, (0.01, 0.02), strict=True)
    ]
    features, labels = torch.tensor(x), torch.tensor(y)
    for _ in range(8):
        adversarial_step(*networks, *optimisers, features[:10], labels[:10], features[10:], 0.5)
    for native, network in zip((trainer.head, trainer.discriminator), networks, strict=True):
        for index, linear in enumerate(network[::2]):
            for found, wanted in zip(native.layer(index), linear.parameters(), strict=True):
                np.testing.assert_allclose(found, wanted.detach(), atol=2e-4)


def test_wrong_shapes_are_refused():
    problem = Problem(0, [4, 5, 1], 6, [True, True], [])
    with pytest.raises(ValueError, match="features"):
        problem.trainer().train(problem.x[:, :3], None, problem.y, 1, 0.1)
    with pytest.raises(ValueError, match="labels"):
        problem.trainer().train(problem.x, None, problem.y[:2], 1, 0.1)
