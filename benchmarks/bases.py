"""Classifiers as bases of the method joint, beside `auto`: their RPS, and the time to fit.

Named bases are tuned and fitted as `mol train` does it. `forest` is that of examples/mol-forest,
which is installed into a temporary folder for the run.
"""

import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from harness import ROOT, arguments, folds_of, kept, print_table
from lightgbm import LGBMClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from molcore import JointMOL
from molcore.errors import collected_warnings
from molcore.evaluation import ranked_probability_scores
from molcore_flows._fitting.fitting import fit, fitted, tune
from molcore_flows._fitting.recipe import Recipe
from molcore_schemas.internal import ModelSpec

SETS = ["cbis-ddsm", "games", "crashes"]
PLAIN = {
    "LGBMClassifier()": LGBMClassifier(n_jobs=1, verbose=-1),
    "LogisticRegression()": LogisticRegression(),
}
BASES = ["auto", *PLAIN, "frank-hall-boosting", "frank-hall-logistic", "forest"]


def model_of(base, train, seed):
    if base in PLAIN:
        return fitted(JointMOL(PLAIN[base], scale=train.scale, random_state=seed), train)
    views = dict.fromkeys(train.cases.views)
    recipe = Recipe.resolve(ModelSpec(base=base), views, train.scale, seed)
    return fit(recipe, tune(recipe, train), train)


def scores(name, base, seed, fold):
    train, test = folds_of(name, 3, seed)[fold]
    with collected_warnings():
        start = time.process_time()
        model = model_of(base, train, seed)
        seconds = time.process_time() - start
        proba = model.assess(test.cases).proba
    return [ranked_probability_scores(proba, test.ranks).mean(), seconds]


def mean(name, base, seeds):
    runs = [(name, base, seed, fold) for seed in seeds for fold in range(3)]
    return np.mean([kept(("bases", *run), scores, *run) for run in runs], axis=0).tolist()


def rows(names, seeds):
    for name in names:
        rps_of_auto, _ = mean(name, "auto", seeds)
        for base in BASES:
            rps, seconds = mean(name, base, seeds)
            yield name, base, rps, rps / rps_of_auto, round(seconds)


def install_example(folder):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", folder]
    example = ROOT / "examples" / "mol-forest"
    subprocess.run([sys.executable, "-m", "pip", "install", *options, example], check=True)
    sys.path.append(folder)


if __name__ == "__main__":
    names, seeds = arguments(__doc__, SETS, 1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    with tempfile.TemporaryDirectory() as site:
        install_example(site)
        header = ["Data", "Base", "RPS", "RPS / auto", "Processor seconds to tune and fit"]
        print_table(header, rows(names, seeds))
