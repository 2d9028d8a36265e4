"""Continues a text with a language model, whose cache stays on the device.

Usage: generate.py MODEL.onnx TOKENIZER PROMPT [TOKENS]. The model is a decoder with its cache, as
`optimum-cli export onnx --model distilbert/distilgpt2 FOLDER` writes one. TOKENIZER is a
tokenizer.json, or a repository of Hugging Face's. It needs the package tokenizers.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import sporkle

path, words, prompt = sys.argv[1:4]
count = int(sys.argv[4]) if sys.argv[4:] else 20
model = sporkle.load(path)
tokenizer = Tokenizer.from_file(words) if Path(words).exists() else Tokenizer.from_pretrained(words)

# Keys and values are [batch, heads, tokens so far, width], and so begin empty.
cache: dict[str, Any] = {}
for port in model.inputs:
    if port.name.startswith("past_key_values") and port.shape:
        shape = [1, *(n if isinstance(n, int) else 0 for n in port.shape[1:])]
        cache[port.name] = model.device.empty(shape, port.dtype)

tokens, seen = tokenizer.encode(prompt).ids, 0
for _ in range(count):
    step = {
        "input_ids": np.array([tokens[seen:]]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(seen, len(tokens))[None],
        **cache,
    }
    outputs = model.run({port.name: step[port.name] for port in model.inputs})
    cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
    seen = len(tokens)
    tokens.append(int(outputs["logits"].numpy()[0, -1].argmax()))  # Only this is downloaded.
print(tokenizer.decode(tokens))
