"""Two Dask workers filter some frames. Usage: dask_frames.py FRAMES.npy WEIGHTS.npy OUT.npy"""

import sys

import numpy as np
from distributed import Client

import sporkle

if __name__ == "__main__":
    frames, weights, out = sys.argv[1:]
    conv = sporkle.Conv2d(np.load(weights), padding="same")
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        # Each worker gets the convolution once, and keeps its plans from task to task.
        there = client.scatter(conv, broadcast=True)
        parts = [
            client.submit(sporkle.Conv2d.__call__, there, part)
            for part in np.array_split(np.load(frames), 4)
        ]
        np.save(out, np.concatenate(client.gather(parts)))
