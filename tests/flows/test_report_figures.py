"""Each figure of a report, worked out again from the model's own predictions.

A page is cut at its headings, and each part must hold exactly the figures that are expected of it,
in their order. So a figure that is added to the page fails here until it is accounted for. The data
is simulated, and none of its names has a digit.
"""

import re
from dataclasses import dataclass
from datetime import date
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

import kitchens
from by_hand import Paper, covers
from molcore import Assessment, Cases
from molcore._evaluation import evaluation as evaluating
from molcore.errors import collected_warnings
from molcore.metrics import oci
from molcore_flows._fitting import holdout
from molcore_flows._fitting.fitting import refit_on_all
from molcore_flows._report.page import Subject, render_page, spec_text
from molcore_schemas import load_spec
from support import fitted

pytestmark = pytest.mark.slow

SCALE = ["sound", "worn", "bad", "grave"]
SEVERE = SCALE.index("bad")
SPEC = """\
name: pipes
data: pipes.csv
case: id
label: grade
scale: [sound, worn, bad, grave]
shared: [soil]
views:
  crack: {data: cracks.csv, features: [depth, kind]}
  stain: {data: stains.csv, features: [area]}
"""
MODELS = {
    "plain": "model: {base: sparse-linear}",
    "flagged": "model: {base: sparse-linear}\n"
    "decide: {flag: {at_least: bad, miss_rate: 0.2}, range: {coverage: 0.9}}",
    "points": "model: {method: points}\nrefit: false",
}


def write_pipes(n=3000):
    """Hairline cracks and peat each hide some bad pipes, and grave ones look merely bad."""
    rng = np.random.default_rng(0)
    pipes = pd.DataFrame({"id": range(n), "soil": rng.choice(["clay", "sand", "rock", "peat"], n)})
    of = np.repeat(range(n), rng.integers(1, 4, n))
    cracks = pd.DataFrame({"id": of, "depth": rng.gamma(4, 1, len(of)).round(1)})
    cracks["kind"] = rng.choice(["open", "closed", "hairline"], len(of), p=[0.45, 0.45, 0.1])
    stains = pd.DataFrame({"id": range(0, n, 2), "area": rng.gamma(4, 1, n // 2).round(1)})
    sizes = pd.concat([cracks.set_index("id")["depth"], stains.set_index("id")["area"]])
    ranks = np.searchsorted([4.5, 8], (sizes + rng.normal(0, 0.5, len(sizes))).groupby("id").max())
    hides = pipes["id"].isin(of[cracks["kind"] == "hairline"]) | (pipes["soil"] == "peat")
    ranks[hides & (rng.random(n) < 0.3)] = SEVERE
    ranks[(ranks == SEVERE) & (rng.random(n) < 0.06)] += 1
    pipes.assign(grade=np.array(SCALE)[ranks]).to_csv("pipes.csv", index=False)
    cracks.to_csv("cracks.csv", index=False)
    stains.to_csv("stains.csv", index=False)


@dataclass
class Report:
    """A page, and the models and cases that it speaks of. `unusual` and `rivals` are as it got."""

    page: str
    parts: dict[str, str]
    details: dict
    model: object
    served: object
    train: object
    test: object
    result: Assessment
    rivals: dict[str, Assessment]
    unusual: np.ndarray

    def __post_init__(self):
        self.truth, self.given, self.proba = self.test.ranks, self.result.ranks, self.result.proba
        self.severe = self.truth >= SEVERE
        self.has_flag = "flag" in self.result.decisions
        self.picked = picked_by(self.result)
        self.missed = self.severe & ~self.picked
        shares = np.bincount(self.train.ranks) / len(self.train)
        median = np.full(len(self.truth), int(np.median(self.train.ranks)))
        guesses = np.tile(shares, (len(self.truth), 1))
        self.guessing = Assessment(None, SCALE, median, guesses, {})


@pytest.fixture(scope="module", params=MODELS)
def report(request, tmp_path_factory):
    returned = {}

    def record(module, name):
        real = getattr(module, name)
        patch.setattr(module, name, lambda *given: returned.setdefault(name, real(*given)))

    with pytest.MonkeyPatch.context() as patch, collected_warnings():
        patch.chdir(tmp_path_factory.mktemp("pipes"))
        write_pipes()
        Path("spec.yaml").write_text(SPEC + MODELS[request.param])
        model, split, recipe = fitted(spec := load_spec("spec.yaml"))
        served = refit_on_all(model, recipe, split.dataset)[0] if spec.refit else model
        record(holdout, "_rivals")
        record(evaluating, "unusual_among")
        evaluation = holdout.score(model, spec, split.train, split.test, {"soil": ["soil"]})
        page = render_page(evaluation, Subject(spec, model, version=7, served=served))
        result = model.assess(split.test.cases)
    parts = parts_of(page.replace(str(date.today()), "today"), verbatim=spec_text(spec))
    others = returned["_rivals"], returned["unusual_among"]
    return Report(
        page, parts, evaluation.details, model, served, split.train, split.test, result, *others
    )


def parts_of(page, verbatim):
    """The text under each heading, without the charts' axes and the spec."""
    body = re.sub(r"(?s)<(svg|style).*?</\1>", "", page[page.index("<h1>") :])
    parts = {}
    for heading, rest in re.findall(r"(?s)<h[123][^>]*>(.*?)</h[123]>(.*?)(?=<h[123]|$)", body):
        text = unescape(re.sub(r"</?(b|span|code|bdi)\b[^>]*>|(<[^>]*>)", tag_as_text, rest))
        parts[unescape(heading)] = " ".join(text.replace(verbatim, "").split())
    return parts


def tag_as_text(match):
    return " " if match[2] or 'class="n"' in match[0] else ""


FIGURE = r"\d[\d,]*(?:\.\d+)?%?"


def is_rounded(printed, value, slack=0.0):
    digits = printed.rstrip("%").replace(",", "")
    unit = 0.01 if printed.endswith("%") else 1
    reach = unit * 10.0 ** -len(digits.partition(".")[2]) / 2
    return abs(float(digits) * unit - value) <= reach + slack + 1e-9


def picked_by(result):
    flags = result.decisions.get("flag")
    return result.ranks >= SEVERE if flags is None else flags.to_numpy(bool)


def risk_of(result):
    return result.proba[:, SEVERE:].sum(axis=1)


def rps_by_case(result, truth):
    return ((result.proba.cumsum(axis=1) - (truth[:, None] <= np.arange(4))) ** 2).sum(axis=1)


def part(hits):
    """A count, and its share unless it is of nothing."""
    return [hits.sum(), hits.mean()] if len(hits) else [0]


def interval(hits):
    return list(stats.binomtest(int(hits.sum()), len(hits)).proportion_ci()) if len(hits) else []


def catch_curve(result, severe):
    """The shares of all cases and of the severe ones, from the highest risk down."""
    alarms, catches, _ = metrics.roc_curve(severe, risk_of(result), drop_intermediate=False)
    return alarms * (~severe).mean() + catches * severe.mean(), catches


def passing(cells, test):
    if edge := re.fullmatch(r"under ([\d.]+)|([\d.]+) or more", test):
        return cells < float(edge[1]) if edge[1] else cells >= float(edge[2])
    return cells.isin(re.findall(r'"(.*?)"', test))


def cases_where(words, cases):
    """The cases that someone would pick out of the tables who had only the report's words."""
    tables = {view: cases.findings(view).set_axis(cases.case_index(view)) for view in cases.views}
    everyone = pd.RangeIndex(len(cases))

    def meeting(clause):
        if found := re.fullmatch(r"there is (at least one|no) (\w+)", clause):
            return everyone.isin(tables[found[2]].index) != (found[1] == "no")
        of_findings = r"(at least one|no) (\w+?)(?: has the|'s) (\w+)(?: is)? (.*)"
        if found := re.fullmatch(of_findings, clause):
            passed = passing(tables[found[2]][found[3]], found[4])
            return everyone.isin(passed.index[passed]) != (found[1] == "no")
        column, test = clause.split(" is ")
        cells = next(table[column] for table in tables.values() if column in table)
        cells = cells.groupby(level=0).first().reindex(everyone)
        if test.endswith("empty"):
            return (passing(cells, re.sub(",? or empty", "", test)) | cells.isna()).to_numpy()
        return passing(cells, test).to_numpy() != test.startswith("anything but")

    return np.all([meeting(each) for each in re.split(", (?:and )?(?!or )", words)], axis=0)


def spots(r):
    """Each weak spot's own figures, such as the edge of a range, and a mask of its cases."""
    wordings = [spot["where"] for spot in r.details["weak_spots"]]
    assert all(words in r.parts["Where does it fail?"] for words in wordings)
    return [
        (list(map(float, re.findall(FIGURE, words))), cases_where(words, r.test.cases))
        for words in wordings
    ]


def promises(r):
    """What each allows, which of the cases concerned fail it, and its price."""
    if not r.has_flag:
        return []
    low, high = (r.result.decisions[end].codes for end in ("low", "high"))
    outside = (r.truth < low) | (r.truth > high)
    return [(0.1, outside, (high - low + 1).mean()), (0.2, r.missed[r.severe], r.picked.mean())]


def introduction(r):
    if r.served is r.model:
        return [7]
    in_use = r.served.assess(r.test.cases)
    flagged = [picked_by(in_use).mean(), r.picked.mean()] if r.has_flag else []
    return [7, (in_use.ranks == r.given).mean(), *flagged]


def verdict(r):
    caught, n_severe = r.picked[r.severe], r.severe.sum()
    yield from (len(r.truth), n_severe, caught.sum(), n_severe, caught.mean(), r.missed.sum())
    yield from (*interval(caught), *part(r.picked), *part(~r.severe[r.picked]))
    for allowed, failures, _ in promises(r):
        if failures.mean() > allowed:
            yield from (allowed, failures.mean(), failures.sum(), len(failures))
    for edges, inside in spots(r)[:1]:
        yield from edges
        for missed in (r.missed[r.severe & inside], r.missed[r.severe & ~inside]):
            yield from (missed.sum(), len(missed), missed.mean())
    yield metrics.accuracy_score(r.truth, r.given)
    yield from ((r.given < r.truth).mean(), (r.given > r.truth).mean())
    yield np.bincount(r.truth).max() / len(r.truth)
    assert (r.given < 3).all(), "the data is made so that the worst grade is never given"
    assert "It never gives the grade grave" in r.parts["How good is it?"]
    yield (r.truth == 3).sum()
    if r.result.agreement is not None:
        contested = (r.test.cases.counts().sum(axis=1) > 1) & (r.given > 0)
        yield r.result.agreement[contested].mean()
        yield from (*part(r.result.driver_in_doubt[contested]), contested.sum())
    for total in [total for total in r.details["totals"] if total["significant"]][-1:]:
        rank = SCALE.index(total["grade"])
        yield from (r.proba[:, rank].sum(), (r.truth == rank).sum())
    if rival := r.rivals.get("default"):
        yield abs(rps_by_case(r.result, r.truth).mean() / rps_by_case(rival, r.truth).mean() - 1)
        yield np.interp(r.picked.mean(), *catch_curve(rival, r.severe)) * n_severe


def failures(r):
    if not spots(r):
        yield from (r.missed.sum(), r.severe.sum())
        return
    for edges, inside in spots(r):
        here, elsewhere = r.missed[r.severe & inside], r.missed[r.severe & ~inside]
        assert here.mean() >= 1.5 * elsewhere.mean()
        yield from (*edges, inside.sum(), len(here), *part(here))
        yield from (elsewhere.sum(), len(elsewhere), elsewhere.mean())
    n_spots = np.sum([inside for _, inside in spots(r)], axis=0)
    if (n_spots > 1).any():
        yield (n_spots > 1).sum()
    yield from (r.missed[n_spots > 0].sum(), r.missed.sum())


def unusual_cases(r):
    marked, errors = pd.notna(r.unusual), np.abs(r.given - r.truth)
    if marked.any():
        yield from (*part(marked), *pd.Series(r.unusual[marked]).value_counts())
        yield errors[marked].sum() / errors.sum()


def kept_promises(r):
    for allowed, failures, price in promises(r):
        yield from (allowed, failures.mean(), failures.sum(), len(failures))
        yield from (*interval(failures), price)


def by_grade(r):
    for rank in range(4):
        rows = r.truth == rank
        yield rows.sum()
        if r.has_flag:
            yield from part(r.picked[rows])
        else:
            yield from (*part(r.given[rows] == rank), *part(r.given[rows] < rank))


def totals(r):
    for expected, recorded in zip(r.proba.sum(axis=0), np.bincount(r.truth), strict=True):
        yield from (expected, recorded)
        if round(expected) != recorded:
            yield abs(expected - recorded)


def soils(r):
    soil = r.test.cases.findings("crack")["soil"].groupby(r.test.cases.case_index("crack")).first()
    return [(soil == value).to_numpy() for value in sorted(soil.unique())]


def results(r, masks):
    for rows in masks:
        missed = r.missed[rows & r.severe]
        yield from (rows.sum(), len(missed), *part(missed), *interval(missed))
        yield (r.given < r.truth)[rows].mean()


def decision_scores(r, rows):
    if r.has_flag:
        low, high = (r.result.decisions[end].codes[rows] for end in ("low", "high"))
        yield ((low <= r.truth[rows]) & (r.truth[rows] <= high)).mean()
        yield from ((high - low + 1).mean(), r.picked[rows].mean())
        yield from part(r.missed[rows & r.severe])[1:]


def scores(r, masks):
    for rows in masks if all(rows.any() for rows in masks) else ():
        yield from (rows.sum(), metrics.mean_absolute_error(r.truth[rows], r.given[rows]))
        yield from (rps_by_case(r.result, r.truth)[rows].mean(), *decision_scores(r, rows))


def contestants(r):
    rivals = [r.rivals[name] for name in ("default", "flat") if name in r.rivals]
    return [r.result, *rivals, r.guessing]


def inspections(r):
    for aim in (0.5, 0.8, 0.9, 0.95):
        yield aim
        for result in (r.result, *r.rivals.values()):
            inspected, caught = catch_curve(result, r.severe)
            end = np.argmax(caught >= aim - 1e-12)
            share = np.interp(aim, caught[end - 1 : end + 1], inspected[end - 1 : end + 1])
            yield from (share * len(r.truth), share)


def ranking(r):
    yield 0.5
    for rank in range(4):
        yield from ((r.truth == rank).sum(), (r.given == rank).sum())
        if rank:
            yield metrics.roc_auc_score(r.truth >= rank, r.proba[:, rank:].sum(axis=1))


def views(r):
    table = r.result.cases
    for view, n_findings in zip(("crack", "stain"), r.test.cases.counts().T, strict=True):
        decides = (table["driver"] == view).to_numpy()
        yield from ((n_findings > 0).sum(), *part(decides[n_findings > 0]))
        if "driver_in_doubt" in table and r.result.agreement is not None:
            yield from part(table["driver_in_doubt"][decides].to_numpy(bool))


def record(r):
    errors = pd.Series(np.abs(r.given - r.truth))
    yield -np.log(r.proba[np.arange(len(r.truth)), r.truth].clip(1e-15)).mean()
    yield from ((errors**2).mean(), errors.groupby(r.truth).mean().mean())
    yield from (0, 1, oci(r.truth, r.given, range(4)))
    yield from decision_scores(r, np.ones(len(r.truth), bool))


def expected_figures(r):
    has_stain, marked = r.test.cases.counts()[:, 1] > 0, pd.notna(r.unusual)
    confusion = metrics.confusion_matrix(r.truth, r.given, labels=range(4))
    return {
        "pipes": introduction(r),
        "How good is it?": verdict(r),
        "Where does it fail?": failures(r),
        "Cases unlike those it learned from": unusual_cases(r),
        "Did it keep its promises?": kept_promises(r),
        "What does the flag catch?" if r.has_flag else "How does each grade fare?": by_grade(r),
        "Does it expect the right totals?": totals(r),
        "Results by soil": results(r, soils(r)),
        "Error of the grade (MAE)": [
            0.95,
            *(metrics.mean_absolute_error(r.truth, each.ranks) for each in contestants(r)),
        ],
        "Error of the chances (RPS)": [
            0.95,
            *(rps_by_case(each, r.truth).mean() for each in contestants(r)),
        ],
        "Inspections needed": inspections(r),
        "Which grades does it confuse?": confusion[confusion > 0],
        "How well does it rank?": ranking(r),
        "Which view sets the grade?": views(r),
        "Scores by soil": scores(r, soils(r)),
        "Scores by views present": scores(r, sorted([has_stain, ~has_stain], key=sum)[::-1]),
        "Scores by likeness to training": scores(r, [marked, ~marked]),
        "For the record": record(r),
    }


def headings_between(r, first, end):
    headings = list(r.parts)
    return headings[headings.index(first) : headings.index(end)] if first in headings else []


def test_each_part_of_the_page_holds_the_models_own_figures_and_no_others(report):
    expected = {heading: list(values) for heading, values in expected_figures(report).items()}
    elsewhere = [
        *headings_between(report, "What drives the grade?", "Results by soil"),
        *headings_between(report, "The points table", "What drives the grade?"),
    ]
    for heading in {*report.parts, *expected} - set(elsewhere):
        text, values = report.parts.get(heading, ""), expected.get(heading, [])
        printed = re.findall(FIGURE, text)
        assert len(printed) == len(values), (heading, text, values)
        wrong = [pair for pair in zip(printed, values, strict=True) if not is_rounded(*pair)]
        assert not wrong, (heading, text)


def test_the_verdicts_in_words_are_those_of_the_figures(report):
    ours = rps_by_case(report.result, report.truth)
    said = []
    for rival in contestants(report)[1:]:
        test = stats.ttest_rel(rps_by_case(rival, report.truth), ours)
        way = "better" if test.statistic > 0 else "worse"
        said.append(f"clearly {way}" if test.pvalue < 0.05 else "No clear")
    assert re.findall(r"clearly \w+|No clear", report.parts["Error of the chances (RPS)"]) == said
    top = report.parts["How good is it?"]
    assert top.startswith("The model is clearly better than guessing")
    are_missed = [failures.mean() > allowed for allowed, failures, _ in promises(report)]
    assert top.count("A promise was missed.") == sum(are_missed)
    outcomes = re.findall(r"%: (Held|Missed|Did not)", " ".join(report.parts.values()))
    assert [outcome != "Held" for outcome in outcomes] == are_missed
    says_refit = "This page describes the tested model" in report.parts["pipes"]
    assert says_refit == (report.served is not report.model)
    assert spots(report), "the data is made to have weak spots"


def test_the_plots_are_drawn_from_the_models_own_chances(report):
    chances = report.proba[:, ::-1].cumsum(axis=1)[:, -2::-1].clip(0, 1).ravel()
    above = (report.truth[:, None] > np.arange(3)).ravel()
    # scikit-learn puts a chance that lies on an edge into the lower bin.
    happened, said = calibration_curve(above, (chances + 1e-12).clip(0, 1), n_bins=10)
    bins = pd.DataFrame(report.details["calibration"])
    np.testing.assert_allclose(bins[["said", "happened"]].T, [said, happened], atol=1e-6)
    for name, result in {"model": report.result, **report.rivals}.items():
        inspected, caught = np.array(report.details["severe"]["curves"][name]["points"]).T
        assert caught == pytest.approx(np.interp(inspected, *catch_curve(result, report.severe)))


def chance_if(r, column, value):
    """The mean chance of a severe grade, if all training cases with the column had the value."""
    cases = r.train.cases
    tables = {view: cases.findings(view).assign(id=cases.case_index(view)) for view in cases.views}
    changed = [table for table in tables.values() if column in table]
    for table in changed:
        table[column] = value if column in ("soil", "kind") else float(value)
    result = r.model.assess(Cases.from_findings(tables, "id", ids=range(len(cases))))
    return risk_of(result)[pd.concat(changed)["id"].unique()].mean()


def test_what_drives_the_grade_is_what_the_model_says_of_changed_cases(report):
    """The page averages over a sample of the training cases, so it may be a point off."""
    pairs = r"([\d.]+%) at ([\d.]*\d)|([a-z]+|[\d.]+) \(?([\d.]+%)(?! at)"
    charted = headings_between(report, "What drives the grade?", "Results by soil")
    assert not re.findall(FIGURE, report.parts[charted[0]])
    assert {"depth", "area"} <= set(charted[1:])
    for column in charted[1:]:
        text = report.parts[column]
        found = re.findall(pairs, text)
        assert found
        assert not re.findall(FIGURE, re.sub(pairs, "", text)), text
        for chance, value, label, of_label in found:
            true = chance_if(report, column, value or label)
            assert is_rounded(chance or of_label, true, slack=0.01), (column, value or label, true)


def test_a_points_table_gives_each_test_case_what_the_tested_model_gives_it(report):
    assert ("The points table" in report.parts) == report.model.capabilities.points
    if not report.model.capabilities.points:
        return
    paper, cases = Paper(report.page), report.test.cases
    tables = [cases.findings(view).assign(view=view, total=0) for view in cases.views]
    findings = pd.concat(tables).set_axis(np.concatenate(list(map(cases.case_index, cases.views))))
    view = None
    for text in paper.paragraphs["2. Add up the points of each finding"][1:]:
        if line := re.fullmatch(r"([-+]\d+) (\w+) is (.*)", text):
            passes = (findings["view"] == view) & passing(findings[line[2]], line[3])
            findings["total"] += int(line[1]) * passes
        else:
            view = text.partition(".")[0]

    def row_of(total, heading):
        rows = [row for row in paper.rows[heading] if len(row) > 1 and re.match(r"-?\d", row[0])]
        (cells,) = [cells for span, *cells in rows if covers(span, total)]
        return cells

    for case, total in findings["total"].groupby(level=0).max().items():
        assert row_of(total, "3. Look up the highest total") == [SCALE[report.given[case]]]
        chances = zip(row_of(total, "The chance of each grade"), report.proba[case], strict=True)
        assert all(is_rounded(*pair) for pair in chances)


def test_what_a_budget_finds_is_what_visits_by_the_records_would_find():
    visits, faults = kitchens.simulated(n_kitchens=150, n_visits=900)
    visits = visits.drop_duplicates(["kitchen", "day"]).sort_values("day")
    faults = faults[faults["visit"].isin(visits["visit"])]
    model, split, _ = fitted(spec := load_spec(kitchens.project(visits, faults)))
    evaluation = holdout.score(model, spec, split.train, split.test)

    def parts_if(is_lead_clear):
        evaluation.details["budget"]["clear"] = is_lead_clear
        return parts_of(render_page(evaluation, Subject(spec, model)), spec_text(spec))

    for is_lead_clear in (True, False):
        parts = parts_if(is_lead_clear)
        text = parts["What does a budget of visits find?"]
        assert ("lead is more than chance" in text) == is_lead_clear
        for said in (text, parts["How good is it?"]):
            assert ("not clearly better than going back" in said) != is_lead_clear

    visits["rank"] = visits["grade"].map({"low": 0, "medium": 1, "high": 2})
    before = visits.groupby("kitchen")[["rank", "day"]].shift()
    visits = visits.assign(last=before["rank"], since=(visits["day"] - before["day"]).dt.days)
    test = visits.set_index("visit").loc[split.test.keys]
    orders = [
        model.assess(split.test.cases).proba[:, 2],
        test["last"].fillna(test["last"].mean()),
        test["since"].fillna(np.inf),
        0,
    ]
    assert "Each month has its own share" in text

    def found(order, share):
        """Visit each month's share from the top down. Cases that tie share what is left."""
        total = 0
        for _, month in test.assign(order=order).groupby(test["day"].dt.to_period("M")):
            left = share * len(month)
            for _, tied in list(month.groupby("order"))[::-1]:
                total += np.clip(left, 0, len(tied)) * (tied["rank"] == 2).mean()
                left -= len(tied)
        return total

    by_model, by_last, by_overdue = (found(order, 0.25) for order in orders[:3])
    values = [len(test) / 4, len(test), by_model, (test["rank"] == 2).sum(), by_last, by_overdue]
    for share in (0.05, 0.1, 0.25, 0.5):
        values += [share * len(test), share, *(found(order, share) for order in orders)]
    printed = re.findall(FIGURE, text)
    assert [pair for pair in zip(printed, values, strict=True) if not is_rounded(*pair)] == []
