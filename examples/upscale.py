"""Enlarges a photo with an image-to-image model, such as Real-ESRGAN, in bounded memory.

Usage: upscale.py MODEL.onnx PHOTO OUTPUT. It needs Pillow.
"""

import sys

import numpy as np
from PIL import Image, ImageOps

import sporkle

path, source, target = sys.argv[1:]
model = sporkle.load(path)
photo = ImageOps.exif_transpose(Image.open(source)).convert("RGB")
pixels = np.asarray(photo, np.float32).transpose(2, 0, 1)[None] / 255

large = model.run({model.inputs[0].name: pixels}, tile="auto")[model.outputs[0].name][0]

large *= 255
np.rint(large.clip(0, 255, out=large), out=large)
Image.fromarray(large.transpose(1, 2, 0).astype(np.uint8)).save(target)
print(f"{photo.width}x{photo.height} became {large.shape[2]}x{large.shape[1]}")
