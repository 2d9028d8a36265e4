"""Ranks sentences by how close their meaning is to a query's. It needs tokenizers before 1.0."""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sporkle

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "model", help="a folder or a Hugging Face repository, with onnx/model.onnx and tokenizer.json"
)
parser.add_argument("query")
parser.add_argument("sentences", nargs="+")
arguments = parser.parse_args()
source, sentences = arguments.model, [arguments.query, *arguments.sentences]


def file(name: str) -> str:
    return str(Path(source, name)) if Path(source).is_dir() else hf_hub_download(source, name)


model = sporkle.load(file("onnx/model.onnx"))
tokenizer = Tokenizer.from_file(file("tokenizer.json"))
tokenizer.enable_padding()
batch = tokenizer.encode_batch(sentences)
tokens = {
    "input_ids": np.array([each.ids for each in batch]),
    "attention_mask": np.array([each.attention_mask for each in batch]),
    "token_type_ids": np.array([each.type_ids for each in batch]),
}

states = model.run({port.name: tokens[port.name] for port in model.inputs})["last_hidden_state"]

vectors = (states * tokens["attention_mask"][..., None]).sum(1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
for score, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences[1:], strict=True))[::-1]:
    print(f"{score:5.2f}  {sentence}")
