"""Exports a small Llama from Hugging Face with its key-value cache, and lets it answer a question.

    python generate_text.py "Why is the sky blue?"

The first run needs PyTorch and transformers, and leaves two files in the current folder. Later runs
need only those files, tvmlite and the package tokenizers.
"""

import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import tvmlite

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAM, VOCABULARY = Path("smollm.pt2"), Path("smollm.json")
CACHE_LENGTH, MOST_TOKENS = 512, 64
END = "<|im_end|>"


def export() -> None:
    import torch
    import transformers
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.generation_config.update(use_cache=True, cache_implementation="static")
    decoder = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=CACHE_LENGTH)
    example = {"input_ids": torch.tensor([[1, 2, 3]]), "cache_position": torch.arange(3)}
    length = torch.export.Dim.DYNAMIC
    shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
    with torch.no_grad():
        torch.export.save(torch.export.export(decoder, (), example, dynamic_shapes=shapes), PROGRAM)
    transformers.AutoTokenizer.from_pretrained(MODEL).backend_tokenizer.save(str(VOCABULARY))


def answer(question: str) -> str:
    decoder, tokenizer = tvmlite.load(PROGRAM), Tokenizer.from_file(str(VOCABULARY))
    tokens = tokenizer.encode(f"<|im_start|>user\n{question}{END}\n<|im_start|>assistant\n").ids
    start, seen = len(tokens), 0
    while len(tokens) < min(start + MOST_TOKENS, CACHE_LENGTH):
        # The program writes the keys and values of the new tokens into its own cache.
        fresh, positions = np.array([tokens[seen:]]), np.arange(seen, len(tokens))
        scores = decoder(input_ids=fresh, cache_position=positions)
        seen = len(tokens)
        tokens.append(int(scores[0, -1].argmax()))
        if tokens[-1] == tokenizer.token_to_id(END):
            break
    return str(tokenizer.decode(tokens[start:]))


if __name__ == "__main__":
    if not VOCABULARY.exists():
        export()
    print(answer(" ".join(sys.argv[1:]) or "Why is the sky blue?"))
