"""Models with trained weights, which are downloaded from the Hugging Face hub by name."""

import pytest
import timm
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from zoo_harness import both_programs, check_model, record_times, reference

pytestmark = pytest.mark.slow

TEXTS = [
    "A compiler turns a program into another that does the same, and people expect it to be quick.",
    "The tide came in.",
    "She read the letter twice before she answered it.",
]
GPT2 = "distilbert/distilgpt2"


class FirstOutput(nn.Module):
    """Gives a transformers model the positional arguments and the one result that a trace needs."""

    def __init__(self, model, *names, **options):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *args):
        return self.model(**dict(zip(self.names, args)), **self.options)[0]


def traced(model, args):
    with torch.no_grad():
        return torch.jit.trace(model.eval(), args, check_trace=False)


def test_resnet18():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    calls = (torch.randn(1, 3, 224, 224),), (torch.randn(2, 3, 160, 128),)
    check_model("timm/resnet18.a1_in1k", torch.jit.script(model), *calls)


def test_sentence_embeddings():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batches = [tokenizer(texts, padding=True, return_tensors="pt") for texts in (TEXTS, TEXTS[1:])]
    calls = [(batch["input_ids"], batch["attention_mask"]) for batch in batches]
    model = FirstOutput(transformers.AutoModel.from_pretrained(name), "input_ids", "attention_mask")
    check_model("all-MiniLM-L6-v2, traced", traced(model, calls[0]), *calls)


def tokens(text):
    return transformers.AutoTokenizer.from_pretrained(GPT2)(text, return_tensors="pt")["input_ids"]


def test_language_model():
    model = FirstOutput(
        transformers.AutoModelForCausalLM.from_pretrained(GPT2), "input_ids", use_cache=False
    )
    calls = [(tokens(text),) for text in TEXTS[:2]]
    check_model("distilgpt2, traced", traced(model, calls[0]), *calls)


def test_speech_encoder():
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    args = (torch.randn(1, 80, 3000),)
    check_model(
        "whisper-tiny encoder, traced", traced(FirstOutput(encoder, "input_features"), args), args
    )


def as_linear(layer):
    """GPT-2 stores its weights transposed."""
    linear = nn.Linear(*layer.weight.shape)
    linear.weight, linear.bias = nn.Parameter(layer.weight.t().contiguous()), layer.bias
    return linear


class CachedBlock(nn.Module):
    def __init__(self, block):
        super().__init__()
        self.heads, self.norm1, self.norm2 = block.attn.num_heads, block.ln_1, block.ln_2
        self.qkv, self.merge = as_linear(block.attn.c_attn), as_linear(block.attn.c_proj)
        self.up, self.down = as_linear(block.mlp.c_fc), as_linear(block.mlp.c_proj)

    def forward(self, x: Tensor, cache: Tensor, start: int) -> Tensor:
        end = start + x.size(0)
        qkv = self.qkv(self.norm1(x)).view(x.size(0), 3, self.heads, -1).permute(1, 2, 0, 3)
        cache[:, :, start:end] = qkv[1:]
        mixed = F.scaled_dot_product_attention(
            qkv[0], cache[0, :, :end], cache[1, :, :end], is_causal=start == 0
        )
        x = x + self.merge(mixed.transpose(0, 1).flatten(1))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class GreedyGenerator(nn.Module):
    def __init__(self, gpt2):
        super().__init__()
        self.words, self.places, self.norm = gpt2.wte, gpt2.wpe, gpt2.ln_f
        self.blocks = nn.ModuleList(map(CachedBlock, gpt2.h))
        self.heads, self.head_size = gpt2.config.n_head, gpt2.config.n_embd // gpt2.config.n_head

    def forward(self, prompt: Tensor, count: int) -> Tensor:
        cache = torch.zeros(len(self.blocks), 2, self.heads, prompt.size(0) + count, self.head_size)
        pieces, start = [prompt], 0
        for _ in range(count):
            fresh = pieces[-1]
            x = self.words(fresh) + self.places(torch.arange(start, start + fresh.size(0)))
            for layer, block in enumerate(self.blocks):
                x = block(x, cache[layer], start)
            start += fresh.size(0)
            pieces.append(F.linear(self.norm(x[-1:]), self.words.weight).argmax(-1))
        return torch.cat(pieces)


def test_generation_with_a_cache():
    model = transformers.AutoModelForCausalLM.from_pretrained(GPT2).eval()
    scripted = torch.jit.script(GreedyGenerator(model.transformer).eval())
    compiled, scripted = both_programs(scripted)
    for text, count in (
        ("The capital of France is", 16),
        ("She read the letter twice before she", 8),
    ):
        prompt = tokens(text)
        want = model.generate(prompt, do_sample=False, max_new_tokens=count)[0].tolist()
        assert reference(scripted, prompt[0], count).tolist() == want
        assert compiled(prompt[0].numpy(), count).tolist() == want
    record_times("distilgpt2, 8 greedy tokens with a cache", compiled, scripted, (prompt[0], 8))
