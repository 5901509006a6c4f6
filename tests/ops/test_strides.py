"""The dim order of results, where PyTorch reads it from dims of length 1 and broadcast ones."""

import random

import pytest
from comparison import SOMETIMES, assert_expression
from samples import restrided, sample


def sizes(count, *choices):
    return [random.choice(choices) for _ in range(count)]


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("kind", ["conv", "conv_transpose"])
def test_convolutions(kind, dims):
    for _ in range(150):
        batch, (inputs, outputs) = sizes(random.randint(0, 1), 1, 2), sizes(2, 1, 3)
        # For a kernel of one pixel in 3-d, PyTorch's choice depends on its number of threads.
        kernel = [*sizes(dims - 1, 1, 2, 4), random.choice([2, 4] if dims == 3 else [1, 2])]
        x = sample(*batch, inputs, *(n + random.choice([0, 2]) for n in kernel))
        w = sample(*((outputs, inputs) if kind == "conv" else (inputs, outputs)), *kernel)
        assert_expression(f"torch.{kind}{dims}d(x, w)", x=restrided(x), w=restrided(w))


def test_a_series_with_one_channel_gives_a_channels_last_result():
    x, w = sample(3, 16, 1).transpose(1, 2), sample(6, 1, 3)
    assert_expression("torch.conv1d(x, w).transpose(1, 2).view(3, -1)", x=x, w=w)


@pytest.mark.parametrize("rank", [2, 3, 4, 5])
def test_attention(rank):
    source = "F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=grouped)"
    for _ in range(150):
        batch, (queries, keys) = sizes(rank - 2, 1, 2, 2), sizes(2, 1, 3, 3)
        q = sample(*batch, queries, 4)
        k, v = (sample(*(random.choice([1, n, n, n]) for n in batch), keys, 4) for _ in "kv")
        if random.random() < 0.7 and rank > 2:
            q = q.transpose(-2, -3).contiguous().transpose(-2, -3)
        mask = sample(*[*batch, queries, keys][random.randrange(rank - 1) :])
        assert_expression(
            source,
            q=q,
            k=random.choice([k, k, restrided(k)]),
            v=v,
            mask=random.choice([None, mask]),
            grouped=rank > 2 and random.random() < 0.2,
            raises=SOMETIMES,
        )


@pytest.mark.parametrize(
    "source",
    [
        "F.huber_loss(x, y, 'none'), F.binary_cross_entropy_with_logits(x, y, reduction='none')",
        "F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), reduction='none')",
        "torch.fft.hfft(x), torch.fft.hfft(torch.complex(x, y), 4, 0)",
        "F.max_pool2d(x, 1), F.avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, 1), F.pad(x, [1, 1])",
        "F.interpolate(x, None, 2.0), F.interpolate(x, None, 2.0, 'bilinear')",
        "F.group_norm(x, 1), torch.pixel_shuffle(x, 1), torch.cat([x, y], 1), x.flip(1)",
    ],
)
def test_others(source):
    for _ in range(60):
        shape = [*sizes(3, 1, 3), 3]
        x, y = restrided(sample(*shape)), restrided(sample(*shape))
        assert_expression(source, x=x, y=y, raises=SOMETIMES)
