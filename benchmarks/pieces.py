"""The time and memory of training with pieces, and what patches add to the time of embedding.

All of the data is simulated. Each training runs in a fresh process, to have its own peak of memory.
"""

import io
import os
import resource
import tempfile
import time

import numpy as np
import pandas as pd
from awkward import apart
from harness import arguments, kept, print_table
from PIL import Image

from molcore import Cases, JointMOL
from molcore._encoding.vision import PretrainedPictures

SENTENCES, WORDS = 50, 15


def train(cells, y, column):
    """Processor seconds and peak GB."""
    cases = Cases.from_wide(pd.DataFrame({"x": cells}), {"v": ["x"]}, types={"x": column})
    start = time.process_time()
    JointMOL(random_state=0).fit(cases, y).assess(cases[:100])
    return [time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]


def documents(n):
    """Words of a Zipf vocabulary. One sentence of a severe document has a telling phrase."""
    rng, texts = np.random.default_rng(0), []
    vocabulary, y = (
        np.array([f"W{word}" for word in range(20_000)], object),
        rng.integers(3, size=n),
    )
    for grade in y:
        words = vocabulary[rng.zipf(1.2, (SENTENCES, WORDS)) % len(vocabulary)]
        words[rng.integers(SENTENCES), :2] = vocabulary[[30 + grade, 40 + rng.integers(5)]]
        texts.append(". ".join(map(" ".join, words)))
    return train(texts, y, {"type": "text", "pieces": "sentences"})


def plates(n, side):
    rng, files = np.random.default_rng(0), []
    for flawed in (y := np.arange(n) % 2):
        pixels, (left, top) = rng.normal(150, 9, (side, side)), rng.integers(side * 7 // 8, size=2)
        pixels[top : top + side // 8, left : left + side // 8] -= 40 * flawed
        Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    return files, y


def pictures(n):
    """A random layer stands in for the network, with embeddings as wide as dinov2-small's."""
    layer = np.random.default_rng(0).normal(size=(49, 384)).astype(np.float32)

    def grids(_, squares):
        cells = np.array(squares, np.float32)[..., 0].reshape(-1, 8, 7, 8, 7).swapaxes(2, 3)
        return [np.tanh((cells.reshape(-1, 8, 8, 49) - 150) / 100 @ layer)] * 4

    PretrainedPictures._grids = grids
    with tempfile.TemporaryDirectory() as os.environ["MOL_CACHE"]:
        return train(*plates(n, 32), {"type": "image", "pieces": "patches"})


def embedding(n):
    """Processor seconds to embed pictures with the real network, and then to get their patches."""
    files, _ = plates(n + 1, 224)
    with tempfile.TemporaryDirectory() as os.environ["MOL_CACHE"]:
        encoder, times = PretrainedPictures("facebook/dinov2-small").fit([files.pop()]), []
        for step in (encoder.transform, lambda own: [encoder.patches(f, [None]) for f in own]):
            start = time.process_time()
            step(files)
            times.append(time.process_time() - start)
    return times


def rows(names, _):
    if "documents" in names:
        small, large = (kept(("pieces", "text", n), apart, documents, n) for n in (2_000, 20_000))
        yield "20,000 documents of 50 sentences: peak memory", f"{large[1]:.1f} GB", "4 GB"
        ratio = f"{large[0] / small[0]:.1f} ({large[0]:.0f} s / {small[0]:.0f} s)"
        yield "Their time / that of 2,000", ratio, 12
    if "pictures" in names:
        seconds, peak = kept(("pieces", "pictures"), apart, pictures, 10_000)
        yield "10,000 pictures, without the network", f"{peak:.1f} GB (in {seconds:.0f} s)", "4 GB"
    if "embedding" in names:
        whole, patches = kept(("pieces", "embedding"), apart, embedding, 32)
        yield "Time of patches / time of embedding", patches / whole, 0.5


if __name__ == "__main__":
    names = arguments(__doc__, ["documents", "pictures", "embedding"], 1)
    print_table(["What", "Measured", "Target, at most"], rows(*names))
