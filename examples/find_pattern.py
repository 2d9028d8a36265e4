"""Finds a patch in a noisy picture, by correlation. Usage: find_pattern.py [DEVICE]"""

import sys

import numpy as np

import sporkle

rng = np.random.default_rng(0)
picture = rng.standard_normal((3, 240, 320), np.float32)
patch = picture[:, 100:111, 200:211]
noisy = picture + rng.standard_normal(picture.shape, np.float32)

scores = sporkle.conv2d(noisy, patch[None], device=sys.argv[1] if sys.argv[1:] else "auto")
row, column = np.unravel_index(scores.argmax(), scores.shape[1:])
print(f"the patch is at row {row}, column {column}")
