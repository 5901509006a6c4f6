"""Four pretrained transformers as modules that torch.export takes, with inputs for their jobs.

    python exported_programs.py FOLDER [NAME...]

leaves in FOLDER/NAME each model's .pt2 files, its inputs and PyTorch's results. The models come
from the Hugging Face hub, and the speech from the program espeak-ng.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from exported_jobs import JOBS, Program
from torch import Tensor, nn
from torch.export import Dim
from transformers.cache_utils import DynamicLayer
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

SPEECH = "The weather is very good today, so we are going to walk to the market and buy some bread."
QUERY = "What does a compiler do?"
PASSAGES = [
    "A compiler turns a program into another that does the same, and people expect it to be quick. "
    "It reads the source, checks it, improves it in many small steps, and at last writes out "
    "instructions for a machine, which may be a real processor or an imagined one.",
    "The tide came in over the flats an hour before dawn, and by the time that the village woke "
    "the boats were all afloat and pulling at their ropes.",
    "She read the letter twice before she answered it, and then left the answer lying on the table "
    "in the hall for a week, where everyone who came to the house could see the address.",
]
QUESTION = "Explain why the sky is blue."
CACHE_LENGTH = 1024
ANY = Dim.DYNAMIC


@dataclass
class Part:
    """A module with example arguments, and the dims of those that may change."""

    module: nn.Module
    args: tuple[Any, ...]
    dynamic: tuple[Any, ...]

    def export(self) -> torch.export.ExportedProgram:
        shapes = torch.export.ShapesCollection()
        for arg, dims in zip(self.args, self.dynamic, strict=True):
            shapes[arg] = dims
        with torch.no_grad():
            return torch.export.export(self.module.eval(), self.args, dynamic_shapes=shapes)


@dataclass
class Model:
    parts: dict[str, Part]
    inputs: dict[str, Any]
    # The decoder once more, with a cache that grows, which suits some runtimes better.
    growing: Part | None = None


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *args: Tensor) -> Tensor:
        return self.model(*args)[0]


def cache_of(tensors: tuple[Tensor, ...]) -> transformers.DynamicCache:
    """A cache that holds the keys and the values of each layer in turn."""
    cache = transformers.DynamicCache()
    for keys, values in zip(tensors[::2], tensors[1::2], strict=True):
        layer = DynamicLayer()
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
        cache.layers.append(layer)
    return cache


class GrowingDecoder(nn.Module):
    """Takes the past keys and values after the context, and returns them after the scores."""

    def __init__(self, model: Any, context_count: int) -> None:
        super().__init__()
        self.model, self.context_count = model, context_count

    def forward(self, ids: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        context, past = tensors[: self.context_count], cache_of(tensors[self.context_count :])
        if context:
            scores = decode_speech(self.model, ids, past, context)
        else:
            scores = self.model(ids, cache=past, use_cache=True).logits
        return scores, *(x for layer in past.layers for x in (layer.keys, layer.values))


def growing_part(
    model: Any, ids: Tensor, context: tuple[Tensor, ...], layers: int, heads: int, depth: int
) -> Part:
    past = [torch.zeros(1, heads, 3, depth) for _ in range(2 * layers)]
    dynamic = ({1: ANY}, *[{}] * len(context), *[{2: ANY}] * len(past))
    return Part(GrowingDecoder(model, len(context)), (ids, *context, *past), dynamic)


def decode_speech(model: Any, ids: Tensor, past: Any, context: tuple[Tensor, ...]) -> Tensor:
    cache = transformers.EncoderDecoderCache(past, cache_of(context))
    # The cache has all that is needed of the encoder's states, but there must be some.
    states = model.model.decoder(ids, encoder_hidden_states=context[0], cache=cache, use_cache=True)
    return model.proj_out(states[0])


class SpeechEncoder(nn.Module):
    """Gives the keys and the values that each layer of the decoder attends to."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.encoder, self.heads = whisper.encoder, whisper.config.decoder_attention_heads
        attentions = [layer.encoder_attn for layer in whisper.decoder.layers]
        self.projections = nn.ModuleList(p for a in attentions for p in (a.k_proj, a.v_proj))

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        states = self.encoder(features)[0]
        split = (p(states).unflatten(-1, (self.heads, -1)) for p in self.projections)
        return tuple(x.transpose(1, 2).contiguous() for x in split)


class SpeechDecoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.proj_out = nn.ModuleDict({"decoder": model.model.decoder}), model.proj_out
        config, heads = model.config, model.config.decoder_attention_heads
        self.past = transformers.StaticCache(config, max_cache_len=config.max_target_positions)
        self.past.early_initialization(1, heads, config.d_model // heads, torch.float32, "cpu")
        for i, layer in enumerate(self.past.layers):
            for name in ("keys", "values", "cumulative_length"):
                self.register_buffer(f"{name}_{i}", getattr(layer, name), persistent=False)

    def forward(self, ids: Tensor, positions: Tensor, *context: Tensor) -> Tensor:
        for layer in self.past.layers:
            layer.cumulative_length.copy_(positions[0])
        return decode_speech(self, ids, self.past, context)


class TextDecoder(TorchExportableModuleWithStaticCache):
    def forward(self, ids: Tensor, positions: Tensor) -> Tensor:
        return super().forward(input_ids=ids, cache_position=positions)


def minilm() -> Model:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, inputs = transformers.AutoTokenizer.from_pretrained(name), {}
    for label, texts in (("query", [QUERY]), ("passages", PASSAGES)):
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        inputs |= {f"{label}_ids": batch["input_ids"], f"{label}_mask": batch["attention_mask"]}
    args = inputs["passages_ids"][:2, :40].clone(), inputs["passages_mask"][:2, :40].clone()
    encoder = FirstOutput(transformers.AutoModel.from_pretrained(name))
    return Model({"encoder": Part(encoder, args, ({0: ANY, 1: ANY},) * 2)}, inputs)


def vit() -> Model:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    pixels = torch.rand(3, 3, 224, 224, generator=torch.Generator().manual_seed(0)) * 2 - 1
    encoder = Part(FirstOutput(model), (pixels[:2],), ({0: ANY},))
    return Model({"encoder": encoder}, {"pixels": pixels[2:]})


def spoken(text: str) -> np.ndarray:
    """Samples at 16 kHz. espeak-ng writes them at 22,050 Hz, after a header of 44 bytes."""
    command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text]
    samples = np.frombuffer(subprocess.check_output(command)[44:], np.int16) / 32768
    return np.interp(np.arange(0, len(samples), 22050 / 16000), np.arange(len(samples)), samples)


def whisper() -> Model:
    name = "openai/whisper-tiny"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    features = processor(spoken(SPEECH), sampling_rate=16000, return_tensors="pt").input_features
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    prompt = torch.tensor([processor.tokenizer.convert_tokens_to_ids(start)])
    layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
    depth, frames = model.config.d_model // heads, model.config.max_source_positions
    context = tuple(torch.zeros(1, heads, frames, depth) for _ in range(2 * layers))
    parts = {
        "encoder": Part(SpeechEncoder(model.model), (features.repeat(2, 1, 1),), ({0: ANY},)),
        "decoder": Part(
            SpeechDecoder(model),
            (prompt, torch.arange(len(start)), *context),
            ({1: ANY}, {0: ANY}, *[{}] * len(context)),
        ),
    }
    stop = model.config.eos_token_id
    inputs = {"features": features, "prompt": prompt, "most_tokens": 48, "stop": stop}
    return Model(parts, inputs, growing_part(model, prompt, context, layers, heads, depth))


def smollm() -> Model:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.generation_config.update(use_cache=True, cache_implementation="static")
    prompt = transformers.AutoTokenizer.from_pretrained(name).apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_tensors="pt"
    )["input_ids"]
    ids, config = prompt[:, :5].clone(), model.config
    decoder = TextDecoder(model, batch_size=1, max_cache_len=CACHE_LENGTH)
    heads = config.num_hidden_layers, config.num_key_value_heads, config.head_dim
    return Model(
        {"decoder": Part(decoder, (ids, torch.arange(5)), ({1: ANY}, {0: ANY}))},
        {"prompt": prompt, "most_tokens": 32, "stop": config.eos_token_id},
        growing_part(model, ids, (), *heads),
    )


MODELS: dict[str, Callable[[], Model]] = {f.__name__: f for f in (minilm, vit, whisper, smollm)}


def on_arrays(module: Callable[..., Any]) -> Program:
    def run(*args: np.ndarray) -> Any:
        with torch.no_grad():
            result = module(*map(torch.from_numpy, args))
        return result.numpy() if isinstance(result, Tensor) else [x.numpy() for x in result]

    return run


def prepare(folder: Path, name: str, model: Model) -> None:
    """Writes the model's files, unless they are there already."""
    folder = folder / name
    if (folder / "expected.npz").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    inputs = {label: np.asarray(value) for label, value in model.inputs.items()}
    modules = [part.module for part in model.parts.values()]
    weights = {x for module in modules for x in (*module.parameters(), *module.buffers())}
    np.savez(folder / "inputs.npz", weight_bytes=sum(x.nbytes for x in weights), **inputs)
    for label, part in model.parts.items():
        torch.export.save(part.export(), folder / f"{label}.pt2")
    programs = {label: on_arrays(part.module.eval()) for label, part in model.parts.items()}
    np.savez(folder / "expected.npz", *JOBS[name](inputs, **programs))


if __name__ == "__main__":
    for wanted in sys.argv[2:] or MODELS:
        prepare(Path(sys.argv[1]), wanted, MODELS[wanted]())
