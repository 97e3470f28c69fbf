"""Sets the holdout aside, and scores a model on it beside its rivals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from molcore import Assessment, Cases, MolError
from molcore.errors import Notice, collected_warnings
from molcore.evaluation import Evaluation, evaluate, ranked_probability_scores
from molcore.inspection import values_by_case
from molcore.internal import FEWEST_TO_COMPARE, case_folds, group_split, sample
from molcore_flows._first_grades import too_few_grades
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.fitting import fit, fit_with_decisions, training_sample
from molcore_flows._fitting.recipe import Choices, Recipe
from molcore_flows._picked import is_mostly_picked
from molcore_plugins import load_registry
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import grade_hashes, history_words, holdout_id, sides

INNER_TEST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Split:
    """The two sides of the data. Where `dataset` is a sample, the counts are still of all cases.

    Attributes
    ----------
    used : which cases of `dataset` are on the training side, and have something to teach.
    train : those, or the sample of them that the recipe asks for.
    test : the cases of the holdout that can be scored.
    n_used, n_train, n_test : how many there are of each.
    n_informative : how many cases on either side have something to teach.
    start, notes : under `split`, where the holdout's period begins, and which cases are left out.
    """

    dataset: Dataset
    used: np.ndarray
    train: Dataset
    test: Dataset
    n_used: int
    n_train: int
    n_test: int
    n_informative: int
    start: str | None
    notes: list[str]

    @classmethod
    def of(cls, dataset: Dataset, recipe: Recipe) -> Split:
        side = sides(dataset)
        used = side.train & dataset.informative
        examples = dataset[used]
        if fault := too_few_grades(dataset, examples):
            raise MolError(fault, code=fault.code)
        train = training_sample(recipe, examples)
        test = dataset[side.test & dataset.scorable]
        return cls(
            dataset,
            used,
            train,
            test,
            n_used=int(used.sum()),
            n_train=len(train),
            n_test=len(test),
            n_informative=int(dataset.informative.sum()),
            start=side.start,
            notes=side.notes,
        )

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.dataset.warnings, *self.notes]
        if self.n_train < self.n_used:
            words = f"Trained on a sample of {self.n_train:,} of {self.n_used:,} cases."
            warnings.append(Notice(words, "sampled"))
        return warnings


def inner_split(examples: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Three quarters of the training cases and the rest, for when no holdout case is graded."""
    rng = np.random.default_rng(seed)
    rows = group_split(examples.group_codes, INNER_TEST_SHARE, rng)
    if examples.cases.times is not None:
        rows = next(iter(case_folds(examples.cases, 2, rng)), rows)
    train, test = (examples[part] for part in rows)
    if not len(train) or not test.scorable.any():
        raise MolError(
            "There are too few graded cases, or groups, to both train and score a model. Run "
            "`mol review` on this spec to grade more.",
            code="too-few-grades",
        )
    return train, test[test.scorable]


RIVAL_CASES = 20_000
SECOND_MODEL = Notice(
    "No holdout case is graded, so the scores are of a second model, on a quarter of the training "
    "cases. `mol review` and `mol suggest --holdout` pick holdout cases to grade.",
    "no-holdout",
)


def score_holdout(model: Estimator, recipe: Recipe, choices: Choices, split: Split) -> Evaluation:
    """The evaluation of a model that was fitted on `split.train`."""
    spec = split.dataset.spec
    if len(split.test):
        return score(model, spec, split.train, split.test)
    train, test = inner_split(split.train, spec.seed)
    with collected_warnings():
        second = fit_with_decisions(recipe, choices, train)
    evaluation = score(second, spec, train, test)
    return replace(evaluation, warnings=[SECOND_MODEL, *evaluation.warnings])


def score(
    model: Estimator,
    spec: Spec,
    train: Dataset | None,
    test: Dataset,
    by: Mapping[str, Sequence[str]] | None = None,
) -> Evaluation:
    """Evaluate a model on `test`, beside rivals that learn from the same cases.

    `spec` and `train` are the model's own. `by` names the columns of each table of scores by value.
    """
    graded = None if train is None else train[train.scorable]
    tables = {}
    if test.facts.periods is not None:
        tables["period"] = [pd.Series(test.facts.periods.local_end)]
    for name, columns in (by or {}).items():
        tables[name] = [_values(test, column) for column in columns]
    rivals = _rivals(spec, graded, test.cases) if graded else {}
    if train and len(test) > 1 and (is_mostly_picked(train) or hides_base_rates(train, test)):
        rivals["median"] = _ignoring_findings(train, test)
    evaluation = evaluate(
        model,
        (test.cases, test.ranks),
        (graded.cases, graded.ranks) if graded else None,
        rivals=rivals,
        by=tables,
        loss=load_registry().get("loss", spec.model.loss),
        seed=spec.seed,
        habits=history_words.habits(test) if spec.history else None,
    )
    n_graded = len(graded or ())
    details = evaluation.details | {
        "rival_cases": [min(n_graded, RIVAL_CASES), n_graded],
        "holdout_id": holdout_id(grade_hashes(test)),
    }
    return replace(evaluation, details=details)


def hides_base_rates(train: Dataset, test: Dataset) -> bool:
    """Whether so few training cases are graded whole that the test cases show the rates better.

    That is so where experts were mostly asked about findings or pieces.
    """
    n_whole = train.scorable.sum()
    return bool(n_whole < len(train) / 2 and len(test) >= min(n_whole + 2, FEWEST_TO_COMPARE))


def best_guesses(training_ranks: np.ndarray, truth: np.ndarray, n_grades: int) -> np.ndarray:
    """The base rates for each test case, shape (n_cases, n_grades), where training is no sample.

    They are the grades' shares in training or among the other test cases, whichever do better, as
    those of picked cases can be too easy to beat.
    """
    own = np.eye(n_grades)[truth]
    guesses = [(own.sum(axis=0) - own) / (len(truth) - 1)]
    if len(training_ranks):
        shares = np.bincount(training_ranks, minlength=n_grades) / len(training_ranks)
        guesses.append(np.tile(shares, (len(truth), 1)))
    return np.asarray(min(guesses, key=lambda each: ranked_probability_scores(each, truth).mean()))


def _ignoring_findings(train: Dataset, test: Dataset) -> Assessment:
    """What a model would say that knows only how common each grade is."""
    shares = best_guesses(train.ranks[train.scorable], test.ranks, len(test.scale))
    medians = (shares.cumsum(axis=1) < 0.5).sum(axis=1)
    return Assessment(test.cases, np.array(test.scale), medians, shares, {})


def _values(dataset: Dataset, column: str) -> pd.Series:
    if column in dataset.extras:
        return dataset.extras[column]
    return values_by_case(dataset.cases, column)


def _rivals(spec: Spec, graded: Dataset, cases: Cases) -> dict[str, Assessment]:
    """A flat model, and beside a points table also the default method, with the same costs."""
    methods = {"flat": "flat"}
    if spec.model.method == "points":
        methods["default"] = "joint"
    train = graded[sample(len(graded), RIVAL_CASES, np.random.default_rng(spec.seed))]
    costs = [decision for decision in spec.decide.build() if decision.sets_grades]
    rivals = {}
    for name, method in methods.items():
        if method != spec.model.method:
            recipe = Recipe.of_rival(spec, method)
            with collected_warnings():
                rivals[name] = fit(recipe, {}, train, costs).assess(cases)
    return rivals
