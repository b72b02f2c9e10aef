"""Direct formulas in PyTorch."""

import torch


def mmd(x, y, bandwidths):
    if not bandwidths:
        return (x.mean(0) - y.mean(0)).square().sum()

    def kernel(a, b):
        squares = (a[:, None] - b[None]).square().sum(-1)
        return torch.stack([torch.exp(-squares / (2 * s * s)) for s in bandwidths]).mean()

    return kernel(x, x) + kernel(y, y) - 2 * kernel(x, y)
