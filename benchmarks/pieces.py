"""What pieces gain on real data, and what they cost in time and memory on simulated data.

The real sets are split into three folds by group. Their marks and masks serve only for scoring.
"""

import io
import os
import resource
import tempfile
import time

import numpy as np
import pandas as pd
from harness import apart, arguments, example_data, folder_of, kept, print_table
from PIL import Image

from molcore import Cases, JointMOL
from molcore._encoding.pretrained_pictures import PretrainedPictures
from molcore.evaluation import all_scores
from molcore.internal import group_codes, group_folds

SENTENCES, WORDS = 50, 15


def in_a_clause(folder, top):
    """The share of these sentences that lie mostly within clauses that the publisher marked."""
    pairs = top.merge(pd.read_csv(folder / "clauses.csv"), on="passage", suffixes=("", "_mark"))
    shared = pairs[["end", "end_mark"]].min(axis=1) - pairs[["start", "start_mark"]].max(axis=1)
    covered = (shared.clip(lower=0) / (pairs["end"] - pairs["start"])).groupby(pairs["passage"])
    return (covered.sum() >= 0.5).sum() / len(top)


def on_the_mask(folder, top):
    """The share of these patches that touch a defect."""
    masks = pd.read_csv(folder / "shots.csv", index_col="shot")["mask"][top["shot"]]
    boxes = top[["left", "top", "right", "bottom"]].to_numpy(int).tolist()
    crops = (Image.open(folder / m).crop(box) for m, box in zip(masks, boxes, strict=True))
    return np.mean([np.any(crop) for crop in crops])


POINTING = {"terms": in_a_clause, "magnets": on_the_mask}


def accuracy(name, seed, fold):
    """The RPS with pieces and without, and how often the deciding piece is a marked one."""
    dataset, folder = example_data(name), folder_of(name)
    cases, ranks = dataset.cases, np.array([dataset.spec.scale.index(y) for y in dataset.y])
    groups = group_codes(cases.groups, len(cases))
    train, test = group_folds(groups, 3, np.random.default_rng(seed))[fold]
    model = JointMOL(random_state=seed).fit(cases[train], ranks[train])
    pieces = model.assess(cases[test[ranks[test] > 0]]).pieces
    top = pieces.loc[pieces.groupby(pieces.columns[0])["responsibility"].idxmax()]
    with_pieces = all_scores(model.assess(cases[test]), ranks[test])["rps"]
    model.pieces_ = None  # what is left is the model that the same cases give without pieces
    without = all_scores(model.assess(cases[test]), ranks[test])["rps"]
    return [float(score) for score in (with_pieces, without, POINTING[name](folder, top))]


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
        for step in (encoder.transform, lambda files: [encoder.patches(f, [None]) for f in files]):
            start = time.process_time()
            step(files)
            times.append(time.process_time() - start)
    return times


def rows(names, seeds):
    for name in (name for name in POINTING if name in names):
        runs = [kept(("pieces", name, s, f), accuracy, name, s, f) for s in seeds for f in range(3)]
        with_pieces, without, pointing = np.mean(runs, axis=0).tolist()
        ratio = f"{with_pieces / without:.2f} ({with_pieces:.3f} / {without:.3f})"
        yield f"{name}: RPS with pieces / without", ratio, ""
        yield f"{name}: the deciding piece is a marked one", pointing, ""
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
    names = arguments(__doc__, [*POINTING, "documents", "pictures", "embedding"], 1)
    print_table(["What", "Measured", "Target, at most"], rows(*names))
