"""What a linear layer must do on any instruction set. `make` turns weights and storage into a layer."""

import torch
from support.kernel_cases import Cases

from voxtick.engine.kernels.linear import Norm, TorchLinear, Weights

STORAGES = [None, "bfloat16", "int8", "int4"]
EXTRAS = ["none", "bias", "rms and gate", "layer norm", "groups"]


def layer_and_input(rows, inputs, outputs, extras):
    normal = Cases().normal
    matrix, x = normal(2 * outputs, inputs) / inputs**0.5, normal(rows, inputs)
    if extras == "groups":
        matrix, x = matrix.view(2, outputs, inputs), normal(rows, 2 * inputs)
    if extras == "windows":
        x = normal(3, rows + inputs).unfold(1, inputs, 1)
    norms = {"rms and gate": Norm(normal(inputs), None, 1e-8), "layer norm": Norm(*normal(2, inputs), 1e-5)}
    bias = normal(2 * outputs) if extras == "bias" else None
    return Weights(matrix, bias, norms.get(extras), gated=extras == "rms and gate"), x


def assert_near(got, expected, storage):
    tolerance = 5e-4 if storage == "int8" else 2e-5  # It rounds the inputs to 16 bits too.
    torch.testing.assert_close(got, expected, atol=tolerance, rtol=tolerance)


def assert_rows_are_independent(make, storage):
    """Every height of a tile has its own code."""
    weights, x = layer_and_input(17, 300, 20, "rms and gate")
    linear = make(weights, storage)
    alone = torch.cat([linear(row[None]) for row in x])
    for rows in (2, 3, 4, 5, 6, 17):
        assert torch.equal(linear(x[:rows]), alone[:rows])

    linear, first = make(Weights(weights.matrix), storage), x[:1].clone()
    x[1], x[2, 0], x[3, -1], x[4] = x[1] * 1e6, torch.nan, torch.inf, 0
    together = linear(x)
    assert torch.equal(together[:1], linear(first))
    assert together[2].isnan().all() and not together[3].isfinite().any() and not together[4].any()


def assert_largest_sums_fit(make, storage):
    """Weights and inputs at their limits, in every pairing of signs, and in halves that cancel."""
    signs = torch.ones(4, 600)
    signs[1], signs[2, ::2] = -1, -1
    signs[3].view(-1, 4)[:, 2:] = -1
    weights = Weights(torch.cat([signs, signs.clamp(min=0), signs.clamp(max=0)]))
    torch.testing.assert_close(
        make(weights, storage)(signs), TorchLinear(weights, storage)(signs), atol=1e-3, rtol=1e-5
    )
