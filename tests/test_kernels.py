import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyedge import InputError, kernels
from torch_references import mmd as direct_mmd


@pytest.mark.usefixtures("instruction_set")
@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 70),
    st.integers(1, 70),
    st.integers(1, 40),
    st.sampled_from([None, (1.0,), (0.7, 2.0, 9.0)]),
)
def test_mmd_and_its_gradients_agree_with_the_formula(seed, n, m, width, bandwidths):
    random = np.random.default_rng(seed)
    x, y = (random.normal(100 + shift, 1, (rows, width)) for shift, rows in ((0.5, n), (0, m)))
    x, y = x.astype(np.float32), y.astype(np.float32)
    kind = "linear" if bandwidths is None else "rbf"
    value, *gradients = kernels.mmd_with_gradient(x, y, kind, bandwidths)
    a, b = (torch.tensor(rows, dtype=torch.float64, requires_grad=True) for rows in (x, y))
    expected = direct_mmd(a, b, bandwidths)
    assert value == pytest.approx(expected.item(), rel=1e-4, abs=1e-5)
    assert kernels.mmd(x, y, kind, bandwidths) == pytest.approx(value, rel=1e-4, abs=1e-5)
    for found, wanted in zip(gradients, torch.autograd.grad(expected, (a, b)), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((np.ones((3, 2)), np.ones((3, 4))), "one width"),
        ((np.ones((0, 2)), np.ones((3, 2))), "one width"),
        (([[np.nan]], [[1]]), "finite"),
        (([[1]], [[1]], "cosine"), "'rbf' or 'linear'"),
        (([[1]], [[1]], "rbf", [0]), "positive"),
    ],
)
def test_mmd_names_bad_input(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        kernels.mmd(*arguments)
