"""The networks that compare_networks.py times, with random weights, and their inputs."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

import architectures
import networks

Inputs = dict[str, Tensor]


class Call(nn.Module):
    """A network with tensors alone for arguments and results: `function(network, *inputs)`."""

    def __init__(self, network: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.function(self.network, *inputs)
        return result if isinstance(result, tuple) else (result,)


def plainly(network: nn.Module, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
    return network(*inputs)


def first_result(network: nn.Module, *inputs: Tensor) -> Tensor:
    return network(*inputs)[0]


def as_cache(tensors: tuple[Tensor, ...]) -> transformers.DynamicCache:
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


def flattened(cache: transformers.DynamicCache) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def decoder_step(
    network: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor
) -> tuple[Tensor, ...]:
    result = network(
        ids, past_key_values=as_cache(past), attention_mask=mask, position_ids=positions
    )
    return result.logits, *flattened(result.past_key_values)


@dataclass(frozen=True)
class Workload:
    make: Callable[[], nn.Module]
    inputs: Callable[[int], Inputs]
    """Random ones, for a batch of that size."""
    batch: int
    """The size that it is timed at besides 1, which is enough where one input fills a GPU."""
    function: Callable[..., Any] = plainly

    def build(self) -> nn.Module:
        torch.manual_seed(1)
        network = Call(self.make(), self.function)
        # An exporter would merge the biases and the scales that begin equal, as trained ones are not.
        for parameter in network.parameters():
            if parameter.min() == parameter.max():
                parameter.data += 0.02 * torch.randn_like(parameter)
        if any(isinstance(each, nn.BatchNorm2d) for each in network.modules()):
            networks.settle(network, *self.inputs(2).values())
        return network.eval().requires_grad_(False)

    def export(self, network: nn.Module, path: Path) -> None:
        """With a free batch, and a free length of tokens and of the cache."""
        inputs = self.inputs(min(self.batch, 2))
        free = {name: {0: "batch"} | FREE_LENGTHS.get(name.split(".")[0], {}) for name in inputs}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                network,
                tuple(inputs.values()),
                path,
                input_names=[*inputs],
                dynamic_axes=free,
                opset_version=17,
                dynamo=False,
            )


FREE_LENGTHS = {
    "input_ids": {1: "length"},
    "position_ids": {1: "length"},
    "attention_mask": {1: "total"},
    "past": {2: "past"},
}


def normal(*shape: int) -> Callable[[int], Inputs]:
    return lambda batch: {"x": torch.randn(batch, *shape)}


def images(side: int) -> Callable[[int], Inputs]:
    return normal(3, side, side)


def sentences(length: int, batch: int) -> Inputs:
    """Each is a little shorter than the last."""
    mask = torch.arange(length) < length - 1 - torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(1000, (batch, length)), "attention_mask": mask.long()}


# The sizes of SmolLM2-360M, whose layers are Llama's.
DECODER = transformers.LlamaConfig(
    hidden_size=960,
    intermediate_size=2560,
    num_hidden_layers=32,
    num_attention_heads=15,
    num_key_value_heads=5,
    vocab_size=49152,
)


def next_token(past: int, batch: int) -> Inputs:
    cache = {
        f"past.{number}": torch.randn(batch, DECODER.num_key_value_heads, past, DECODER.head_dim)
        for number in range(2 * DECODER.num_hidden_layers)
    }
    return {
        "input_ids": torch.randint(1000, (batch, 1)),
        "attention_mask": torch.ones(batch, past + 1, dtype=torch.int64),
        "position_ids": torch.full((batch, 1), past),
        **cache,
    }


def vit() -> nn.Module:
    """Not that of transformers, whose mask keeps a compiled PyTorch from fusing its attention."""
    return timm.create_model("vit_base_patch16_224")


def bert() -> nn.Module:
    return transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)


def whisper_encoder() -> nn.Module:
    config = transformers.WhisperConfig(
        d_model=512,
        encoder_layers=6,
        encoder_attention_heads=8,
        encoder_ffn_dim=2048,
        decoder_layers=0,
    )
    return transformers.WhisperModel(config).encoder


def segformer() -> nn.Module:
    config = transformers.SegformerConfig(hidden_sizes=[64, 128, 320, 512], num_labels=150)
    return transformers.SegformerForSemanticSegmentation(config)


def family(name: str, batch: int) -> Workload:
    make, side = networks.NETWORKS[name]
    return Workload(make, images(side), batch)


WORKLOADS = {
    "resnet50": family("resnet50", 32),
    "mobilenet_v2": family("mobilenet_v2", 32),
    "efficientnet_b0": family("efficientnet_b0", 32),
    "convnext_tiny": family("convnext_tiny", 32),
    "yolov8_s": Workload(architectures.Yolo, images(640), 16),
    "vit_b16": Workload(vit, images(224), 32),
    "swin_t": Workload(torchvision.models.swin_t, images(224), 32),
    "bert_base": Workload(bert, partial(sentences, 128), 32, first_result),
    "whisper_base": Workload(whisper_encoder, normal(80, 3000), 8, first_result),
    "segformer_b1": Workload(segformer, images(512), 8, first_result),
    "unet": family("unet", 8),
    "esrgan_6": Workload(partial(architectures.Esrgan, 6), images(256), 1),
    "diffusion_decoder": Workload(architectures.diffusion_decoder, normal(4, 64, 64), 1),
    "swinir": Workload(architectures.SwinIr, images(128), 1),
    "decoder_step": Workload(
        partial(transformers.LlamaForCausalLM, DECODER), partial(next_token, 512), 1, decoder_step
    ),
}
