"""Each rank filters its share of some frames.

Usage: mpirun -n RANKS python mpi_frames.py FRAMES.npy WEIGHTS.npy OUT.npy
"""

import sys

import numpy as np
from mpi4py import MPI

import sporkle

frames, weights, out = sys.argv[1:]
world = MPI.COMM_WORLD
mine = np.array_split(np.load(frames, mmap_mode="r"), world.size)[world.rank]

# The ranks of a node take its GPUs in turn, and share its CPUs.
parts = world.gather(sporkle.conv2d(mine, np.load(weights), padding="same"))
if parts is not None:
    np.save(out, np.concatenate(parts))
