"""Transformers from the Hugging Face hub, exported with dynamic shapes and run without PyTorch."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import transformers
from comparison import compare
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import tvmlite

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ANY = torch.export.Dim.DYNAMIC


def run(script, *args, folder=None):
    command = [sys.executable, ROOT / script, *args]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("name", ["minilm", "vit", "whisper", "smollm"])
def test_trained_model(name, tmp_path):
    """The second script fails unless its results, and any tokens, are those of PyTorch."""
    if name == "whisper" and not shutil.which("espeak-ng"):
        pytest.skip("its speech comes from espeak-ng")
    run("benchmarks/exported_programs.py", tmp_path, name)
    report = json.loads(run("benchmarks/exported_jobs.py", tmp_path, name))
    assert report["used"] <= 1.25 * report["weights"]
    assert not report["declined"]
    shutil.rmtree(tmp_path)


def test_the_example_answers_as_transformers_does(tmp_path):
    question = "What is the capital of France?"
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype=torch.float32)
    prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    ids = tokenizer(prompt, return_tensors="pt")["input_ids"]
    tokens = model.generate(ids, do_sample=False, max_new_tokens=64)[0, ids.shape[1] :]
    want = tokenizer.decode(tokens, skip_special_tokens=True)
    assert "Paris" in want
    assert run("examples/generate_text.py", question, folder=tmp_path) == f"{want}\n"
    shutil.rmtree(tmp_path)


PLAIN = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
GROUPED = PLAIN | {"num_key_value_heads": 2, "head_dim": 8}


class HiddenStates(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        return self.model(ids, attention_mask=mask, use_cache=False)[0]


@pytest.mark.parametrize(
    "family, sizes, attention, norms, rotaries",
    [
        ("llama", GROUPED, "eager", 3, 2),
        ("llama", GROUPED, "decomposed", 3, 2),
        ("qwen3", GROUPED, "sdpa", 5, 2),
        ("gemma2", GROUPED, "eager", 5, 2),
        ("phi", GROUPED, "eager", 0, 2),
        ("gpt_neox", PLAIN, "eager", 0, 2),
        ("gptj", PLAIN | {"rotary_dim": 4}, "eager", 0, 2),
        ("gpt2", PLAIN, "eager", 0, 0),
        ("gpt_neo", PLAIN | {"num_layers": 1, "attention_types": [[["global"], 1]]}, "eager", 0, 0),
        ("bloom", PLAIN, "eager", 0, 0),
        ("mpnet", PLAIN, "eager", 0, 0),
        ("t5", PLAIN | {"num_layers": 1}, "eager", 3, 0),
    ],
)
def test_each_family_is_fused(family, sizes, attention, norms, rotaries):
    config = transformers.AutoConfig.for_model(family, vocab_size=50, num_hidden_layers=1, **sizes)
    model = transformers.AutoModel.from_config(
        config, attn_implementation=attention.replace("decomposed", "sdpa")
    )
    model = HiddenStates(model.encoder if family == "t5" else model).eval()
    ids = torch.randint(3, 50, (2, 11))
    mask = (torch.arange(11) < torch.tensor([[5], [11]])).long()
    with torch.no_grad():
        example = ids[:, :7].clone(), mask[:, :7].clone()
        shapes = [{1: ANY}] * 2
        program = torch.export.export(model, example, dynamic_shapes=shapes)
        want = model(ids, mask)
    compiled = tvmlite.compile(
        program.run_decompositions() if attention == "decomposed" else program
    )
    compare(compiled(ids, mask), want)
    regions = re.findall(r"tl::(\w+)", compiled.ir())
    assert [regions.count(x) for x in ("attention", "rms_norm", "rotary")] == [1, norms, rotaries]
    assert not compiled.profile(ids, mask).declined


def assert_cache_stays(profile):
    """Only views, writes in place and attention touch a cache of 101 tokens by 8 features."""
    touching = {work.operator for work in profile.work if re.search(r"101\D+8\b", work.shapes)}
    writes = {"aten::index_copy_", "aten::index_put_"}
    attention = {"aten::matmul", "aten::bmm", "tl::scaled_dot_product_attention"}
    assert touching & writes and touching & attention and not profile.declined
    idle = {"prim::GetAttr", "aten::unsqueeze", "aten::expand", "tl::write_back"}
    assert touching <= idle | writes | attention


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_static_cache_is_not_copied(attention):
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=2, **GROUPED)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    model.generation_config.update(use_cache=True, cache_implementation="static")
    decoder = TorchExportableModuleWithStaticCache(model.eval(), batch_size=1, max_cache_len=101)
    calls = [
        {"input_ids": torch.randint(50, (1, len(at))), "cache_position": torch.tensor(at)}
        for at in ([0, 1, 2], [3], [4])
    ]
    shapes = {"input_ids": {1: ANY}, "cache_position": {0: ANY}}
    with torch.no_grad():
        compiled = tvmlite.compile(
            torch.export.export(decoder, (), calls[0], dynamic_shapes=shapes)
        )
        for call in calls:
            compare(compiled(**call), decoder(**call))
    assert_cache_stays(compiled.profile(**calls[-1]))


class CachedAttention(torch.nn.Module):
    """PyTorch cannot decompose the static cache of transformers, which is not made of buffers."""

    def __init__(self):
        super().__init__()
        self.keys, self.values = (torch.nn.Buffer(torch.zeros(1, 2, 101, 8)) for _ in range(2))

    def forward(self, q, k, v, at):
        self.keys.index_copy_(2, at, k)
        self.values[:, :, at] = v
        mask = torch.arange(101) <= at[:, None]
        return F.scaled_dot_product_attention(q, self.keys, self.values, mask, enable_gqa=True)


def test_a_decomposed_cache_is_not_copied():
    calls = [
        (*(torch.randn(1, heads, len(at), 8) for heads in (4, 2, 2)), torch.tensor(at))
        for at in ([0, 1, 2], [3], [4])
    ]
    shapes = [{2: ANY}] * 3 + [{0: ANY}]
    program = torch.export.export(CachedAttention(), calls[0], dynamic_shapes=shapes)
    compiled, model = tvmlite.compile(program.run_decompositions()), CachedAttention()
    for call in calls:
        compare(compiled(*call), model(*call), strides=False)
    assert_cache_stays(compiled.profile(*calls[-1]))
