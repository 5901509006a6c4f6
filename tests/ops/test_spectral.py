"""Fourier transforms and windows."""

import pytest
import torch
from comparison import SOMETIMES, assert_expression
from samples import layouts, sample

# PyTorch's other back end gives other strides than MKL, which are ours.
pytestmark = pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs MKL")
DTYPES = (torch.float32, torch.float64, torch.complex64, torch.int64, torch.float16)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transform(name):
    returned = []
    for x in [*layouts(4, 6, 5), *(sample(3, 4, dtype=dtype) for dtype in DTYPES), sample(2, 0)]:
        for call in (
            "(x, dim=0)",
            "(x, 7, norm='ortho')",
            "2(x, norm='forward')",
            "n(x)",
            "n(x, [3, 8])",
        ):
            returned.append(assert_expression(f"torch.fft.{name}{call}", x=x, raises=SOMETIMES))
    assert any(returned)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lengths(dtype):
    source = "torch.fft.rfft(x), torch.fft.ifft(z), torch.fft.irfft(z, x.size(1))"
    for length in [*range(1, 37), 49, 97, 194, 400, 441, 1024, 2310, 10007]:
        x = sample(19 if length < 500 else 1, length, dtype=dtype)
        assert_expression(source, x=x, z=torch.complex(x, x.flip(1)))


def test_lines_do_not_disturb_each_other():
    x = sample(4, 64)
    x[0] *= 1e20
    assert_expression("torch.fft.rfft(x)[1:]", x=x)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("shape", [(200,), (2, 333)])
def test_stft_and_back(center, shape):
    source = """
    z = torch.stft(x, 40, 12, 30 if center else 40, w, center, "reflect", True, None, True)
    return z, torch.istft(z, 40, 12, w.numel(), w, center, True), torch.istft(z, 40, length=500)
    """
    window = torch.hamming_window(30 if center else 40)
    assert_expression(source, x=sample(*shape), w=window, center=center)


def test_bad_framing():
    assert_expression("return torch.stft(x, 64, return_complex=True)", x=sample(20), raises=True)
    assert_expression(
        "torch.istft(z, 8, window=torch.zeros(8))",
        z=sample(5, 4, dtype=torch.complex64),
        raises=True,
    )


@pytest.mark.parametrize("length", [0, 1, 2, 9])
def test_windows_and_frequencies(length):
    for name in ("bartlett", "blackman", "hamming", "hann", "kaiser"):
        source = f"torch.{name}_window(n), torch.{name}_window(n, False, dtype=torch.float64)"
        assert_expression(source, n=length)
    source = "torch.fft.fftshift(torch.fft.fftfreq(n, 0.5)), torch.fft.rfftfreq(n)"
    assert_expression(source, n=length + 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("length", [2, 15, 16, 22, 128, 210, 512, 4096])
def test_groups_of_lines_in_every_layout(dtype, length):
    real = "torch.fft.rfft(x), torch.fft.ihfft(x), torch.fft.ifft(x, norm='ortho')"
    for x in layouts(35, length, dtype=dtype):
        assert_expression(real, x=x)
    for z in layouts(35, length, dtype=dtype.to_complex()):
        source = "torch.fft.fft(z), torch.fft.ifft2(z), torch.fft.irfft(z, n), torch.fft.hfft(z, n)"
        assert_expression(source, z=z, n=length)
