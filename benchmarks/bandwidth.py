"""How near the forest kernel comes to memory bandwidth, on one thread.

    python benchmarks/bandwidth.py [SHAPE]

Each time that a row in the bag passes a split, the kernel reads its entry and its line of codes to
count it, and again to move it, and writes the entry twice. That is its traffic.
"""

import sys

import numpy as np
from measure import timed
from shapes import make_shape

from driftsieve.data.arrays import to_dataset
from driftsieve.learners.forest import Forest

IN_BAG = 1 - np.exp(-1)

if __name__ == "__main__":
    data = to_dataset(*make_shape(sys.argv[1] if sys.argv[1:] else "floats")[:2])[0]
    model = Forest(1).fit(data, 0)
    one, many = (timed(lambda n=n: Forest(n).fit(data, 0), 3)[0] for n in (1, 21))
    seconds = (many - one) / 20

    codes, rows = model.binning.codes(data.matrix), np.arange(data.n_rows)
    places, n_passes = np.zeros(data.n_rows, int), 0
    while (nodes := model.nodes[places]).max() >= 0:
        rows, nodes = rows[nodes >= 0], nodes[nodes >= 0]
        places = (nodes >> 32) + (codes[nodes >> 8 & 0xFFFFFF, rows] > nodes & 255)
        n_passes += IN_BAG * len(rows)
    traffic = n_passes * (2 * (8 + data.n_features) + 2 * 8)

    source, target = np.ones((2, 1 << 26))
    bandwidth = 2 * source.nbytes / timed(lambda: np.copyto(target, source), 3)[0]
    print(
        f"{seconds / n_passes * 1e9:.1f} ns per row and split; {traffic / seconds / 1e9:.1f} GB/s, "
        f"against {bandwidth / 1e9:.1f} GB/s for a large copy"
    )
