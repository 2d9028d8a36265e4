"""Continues a text, with the model's cache on the device. It needs tokenizers before 1.0."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import sporkle

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a decoder with its cache, under the names that Optimum exports")
parser.add_argument("tokenizer", help="a tokenizer.json, or a Hugging Face repository")
parser.add_argument("prompt")
parser.add_argument("count", nargs="?", type=int, default=20, help="of the tokens to add")
arguments = parser.parse_args()

model, words = sporkle.load(arguments.model), arguments.tokenizer
tokenizer = Tokenizer.from_file(words) if Path(words).exists() else Tokenizer.from_pretrained(words)

# Keys and values are [batch, heads, tokens so far, width], and so begin empty.
cache: dict[str, Any] = {}
for port in model.inputs:
    if port.name.startswith("past_key_values") and port.shape:
        shape = [1, *(n if isinstance(n, int) else 0 for n in port.shape[1:])]
        cache[port.name] = model.device.empty(shape, port.dtype)

tokens, seen = tokenizer.encode(arguments.prompt).ids, 0
for _ in range(arguments.count):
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
