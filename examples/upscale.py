"""Enlarges a photo with an image-to-image model, such as Real-ESRGAN. It needs Pillow."""

import argparse

import numpy as np
from PIL import Image, ImageOps

import sporkle

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="an ONNX file")
parser.add_argument("photo")
parser.add_argument("output")
arguments = parser.parse_args()

model = sporkle.load(arguments.model)
photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
pixels = np.asarray(photo, np.float32).transpose(2, 0, 1)[None] / 255

large = model.run({model.inputs[0].name: pixels}, tile="auto")[model.outputs[0].name][0]

large *= 255
np.rint(large.clip(0, 255, out=large), out=large)
Image.fromarray(large.transpose(1, 2, 0).astype(np.uint8)).save(arguments.output)
print(f"{photo.width}x{photo.height} became {large.shape[2]}x{large.shape[1]}")
