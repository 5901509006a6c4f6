"""Speech and sequence models."""

import importlib.metadata

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from zoo_harness import both_programs, check_model, enliven, record_times, reference

import tvmlite

pytestmark = pytest.mark.slow


def voice(batch, rate):
    """A second of a vowel that starts and stops, in a little noise."""
    time = torch.arange(rate) / rate
    phase = 2 * torch.pi * (120 + 30 * torch.rand(batch, 1)) * (time + 0.1 * time**2)
    vowel = sum(torch.sin(k * phase) / (1 + abs(k - 5)) for k in range(1, 20))
    return 0.1 * vowel * ((time > 0.3) & (time < 0.8)) + 0.003 * torch.randn(batch, rate)


def test_silero_vad():
    path = importlib.metadata.distribution("silero-vad").locate_file(
        "silero_vad/data/silero_vad.jit"
    )
    scripted = torch.jit.load(str(path))
    compiled, scripted = both_programs(scripted)
    for rate, chunk, batch in (16000, 512, 1), (8000, 256, 2), (16000, 512, 1):
        audio = voice(batch, rate)
        for _ in range(2):
            chunks = audio.split(chunk, 1)[:-1]
            want = np.hstack([reference(scripted, x, rate) for x in chunks])
            got = np.hstack([compiled(x.numpy(), rate) for x in chunks])
            assert np.ptp(want) > 0.05
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-4)
            scripted.reset_states()
            compiled.reset_states()
        want = reference(scripted.audio_forward, audio, rate)
        np.testing.assert_allclose(
            compiled.audio_forward(audio.numpy(), rate), want, rtol=0, atol=1e-4
        )
    with pytest.raises(tvmlite.ExecutionError, match="ValueError"):
        compiled(np.zeros((1, 600), np.float32), 16000)
    record_times("silero-vad, one chunk", compiled, scripted, (voice(1, 16000)[:, :512], 16000))


@pytest.mark.parametrize("batch_first", [False, True])
def test_transformer_with_masks(batch_first):
    def arguments(batch, source_length, target_length):
        source, target = (
            torch.randn((batch, n, 128) if batch_first else (n, batch, 128))
            for n in (source_length, target_length)
        )
        causal = nn.Transformer.generate_square_subsequent_mask(target_length)
        padding = torch.arange(source_length) >= source_length - 2 * torch.arange(batch)[:, None]
        return source, target, None, causal, None, padding, None, padding

    model = enliven(nn.Transformer(128, 4, 2, 2, 256, batch_first=batch_first))
    name = f"nn.Transformer, batch_first={batch_first}"
    check_model(name, torch.jit.script(model), arguments(2, 48, 32), arguments(3, 9, 11))


class MelSpectrogram(nn.Module):
    def __init__(self, rate=16000, window=400, bands=80):
        super().__init__()
        mels = torch.linspace(0, np.log1p(rate / 2 / 700), bands + 2)
        edges = 700 * torch.expm1(mels)
        above = torch.linspace(0, rate / 2, window // 2 + 1)[:, None] - edges
        rising, falling = above[:, :-2] / edges.diff()[:-1], -above[:, 2:] / edges.diff()[1:]
        self.register_buffer("filters", torch.minimum(rising, falling).clamp(min=0))
        self.register_buffer("window", torch.hann_window(window))

    def forward(self, audio: Tensor) -> Tensor:
        spectrum = torch.stft(
            audio, self.window.size(0), 160, window=self.window, return_complex=True
        )
        power = spectrum.abs().pow(2.0).transpose(-1, -2)
        return (power @ self.filters).transpose(-1, -2).clamp(min=1e-10).log10()


def test_mel_spectrogram():
    check_model(
        "mel spectrogram",
        torch.jit.script(MelSpectrogram()),
        (voice(4, 16000),),
        (voice(1, 3001)[0],),
    )
