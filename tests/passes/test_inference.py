"""What the rows' facts say of ranks and dtypes is true, and is enough to answer questions."""

import pytest
from rewriting import left, ramp

# x has 3 dims and is float64, as the passes know from its making.
KNOWN = "x = x.view(2, 3, 4).double(); w = torch.ones(4, 4, dtype=torch.float64); "


@pytest.mark.parametrize(
    "expression",
    [
        *("x.detach()", "x.clone()", "x.float()", "x.type_as(w)", "x.flip(0)", "x.tril()"),
        *("x.swapaxes(0, 1)", "x.narrow(0, 0, 1)", "x.chunk(2)[0]", "x.unbind(0)[0]", "x[0]"),
        *("x[None]", "x.ravel()", "x.flatten(1)", "x.reshape(-1, 2)", "x[0, 0].expand_as(w)"),
        *("x.repeat(1, 1, 1, 2)", "x.new_ones([2])", "torch.zeros_like(x)", "torch.rand(2, n)"),
        *("torch.concatenate([x, x])", "torch.stack([x, x])", "x.amax(1)", "x.mean([0, 1], True)"),
        *("x.multiply(w[0])", "x.greater(0)", "x.isnan()", "x.atan()", "x.clamp(0)", "x.relu()"),
        *("x @ w", "x[0].mm(w)", "w.mv(w[0])", "w[0].dot(w[1])", "x.bmm(x.transpose(1, 2))"),
        *("F.linear(x, w)", "F.embedding(x.long() % 4, w)", "torch.conv1d(x, w[:, :3, None])"),
        *("torch.max_pool2d(x, 2)", "torch.adaptive_avg_pool1d(x, 2)", "F.pad(x, [1, 1])"),
        *("x.softmax(0, torch.float32)", "torch.layer_norm(x, [4])", "torch.group_norm(x, 1)"),
    ],
)
def test_the_rank_and_the_dtype_are_known(expression):
    found = left(f"{KNOWN}y = {expression}; return y.dim(), y.dtype", x=ramp(24), n=3)
    assert (found["dim"], found["dtype"]) == (0, 0)


@pytest.mark.parametrize(
    "expression",
    [
        *("x.argmax(0)", "x.float().float_power(2)", "torch.complex(x, x)", "x.long() / 2"),
        *("x.int().cumsum(0)", "x.int().sum(0)", "x.max(0)[1]", "x.to(torch.complex64).abs()"),
        *("x.float() + x", "x * 1j", "(x > 0).square()", "F.max_pool2d_with_indices(x, 2)[1]"),
    ],
)
def test_a_dtype_that_changes_is_not_taken_for_the_inputs(expression):
    assert left(f"{KNOWN}y = {expression}; return y.dim(), y.dtype", x=ramp(24), n=3)["dtype"] == 1
