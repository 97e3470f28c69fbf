"""Prints each operation's result for people. A printer also gets the options that were given."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from types import SimpleNamespace as Options
from typing import Any

from molcore_flows._runtime.console import short, show, show_table, tell_links
from molcore_flows._runtime.settings import path_from
from molcore_flows.operations import Result

Values = dict[str, Any]
Printer = Callable[[Any, Options], None]

ROWS_SHOWN = 60
SHIFTS_SHOWN = 8
SUSPECTS_SHOWN = 10
LINE_WIDTH = 100
_OTHER_SCORES = {
    "log_loss": "log loss",
    "mse": "MSE",
    "amae": "AMAE",
    "oci": "OCI",
    "finding_mae": "MAE of findings",
    "cost": "cost",
}
_MISSED = {"near": "; missed, though that could be bad luck", "broken": "; missed"}


def validation(result: Result, options: Options) -> None:
    def counted(counts: dict[str, int]) -> str:
        return ", ".join(f"{name}: {count:,}" for name, count in counts.items())

    sizes = "{cases:,} ({ungraded:,} ungraded, {partly_graded:,} partly graded)".format(**result)
    show(
        f"{result.details['name']}: the data is valid.",
        f"  cases     {sizes}",
        f"  grades    {counted(result['grades'])}",
        f"  findings  {counted(result['views'])}",
        *([f"  pieces    {result['graded_pieces']:,} graded"] if result["graded_pieces"] else []),
        f"  features  {counted(Counter(result['types'].values()))}",
        f"  digest    {result['digest']}",
    )
    files = [
        [
            entry["file"],
            entry["view"] or "(cases)",
            f"{entry['cases']:,}",
            "" if entry["findings"] is None else f"{entry['findings']:,}",
            *(f"{count:,}" for count in entry["grades"].values()),
        ]
        for entry in result["files"]
    ]
    _show_first_rows(["file", "view", "cases", "findings", *result["grades"]], files)
    columns = [
        [
            entry["column"],
            entry["type"] if entry["declared"] else f"{entry['type']} (inferred)",
            entry["of"],
            f"{entry['empty']:.0%}",
            entry["values"],
        ]
        for entry in result["columns"]
    ]
    _show_first_rows(["column", "type", "of", "empty", "values"], columns)


def _show_first_rows(header: list[str], rows: Sequence[Sequence[object]]) -> None:
    show("")
    show_table(header, rows[:ROWS_SHOWN])
    if len(rows) > ROWS_SHOWN:
        show(f"There are {len(rows) - ROWS_SHOWN:,} more; --json lists them all.")


def demo(result: Values, options: Options) -> None:
    _show_training(result)
    spec = shlex.quote(result["spec"])
    show(
        "",
        "That was simulated data. Try next:",
        f"  mol predict {spec} -o grades.csv --findings findings.csv",
        f"  mol suggest {spec} -n 10 -o worksheet.csv",
        f"  mol explain {spec} S0001",
        f"  mol review {spec}",
        f"  mol compare {spec} --repeats 3",
        "  mol ui",
        "  mol init YOUR_TABLE.csv -o spec.yaml",
    )


def training(result: Values, options: Options) -> None:
    _show_training(result)
    if result["champion"] != result["version"]:
        command = f"mol models promote {shlex.quote(str(options.spec))} {result['version']}"
        show(f"Version {result['champion']} is still the champion. To replace it: {command}")


def retraining(result: Values, options: Options) -> None:
    show(f"{result['decision']}: {result['reason']}")
    if result["decision"] == "unchanged":
        return
    _show_training(result)
    shifts = []
    for shift in result["drift"][:SHIFTS_SHOWN]:
        among = ", ungraded cases" if shift["cases"] == "ungraded" else ""
        shifts.append(f"{shift['what']} (PSI {shift['psi']:.2f}{among})")
    show(f"  drift    {', '.join(shifts) or 'none found'}")


def _show_training(result: Values) -> None:
    cases = result["cases"]
    model = result["model_uri"]
    if result["champion"] == result["version"]:
        model += " (champion)"
    if result["served_cases"] != cases["train"]:
        model += f", fitted again on {result['served_cases']:,} cases"
    learned = f"{cases['train']:,} cases"
    if result["graded_pieces"]:
        learned += f", with {result['graded_pieces']:,} graded pieces"
    show(f"Trained {result['method']} on {learned}. On {cases['test']:,} unseen:")
    _show_scores(result)
    _show_holdout(result)
    show(f"  model    {model}", f"  report   {short(result['report'])}")


def _show_holdout(result: Values) -> None:
    show(f"  holdout  {result['holdout_id']}  (scores with the same id are of the same cases)")


def _show_scores(result: Values) -> None:
    """The main scores beside the rivals', each promise beside its outcome, and the weak spots."""
    metrics = result["metrics"]
    for score, plain in (("mae", "always the median"), ("rps", "ignoring the findings")):
        rivals = {f"median_{score}": plain, f"flat_{score}": "flat model"}
        beside = [f"{words}: {metrics[key]:.3f}" for key, words in rivals.items() if key in metrics]
        line = f"  {score.upper():9}{metrics[score]:.3f}"
        show(f"{line}  ({', '.join(beside)})" if beside else line)
    others = [f"{name} {metrics[key]:.3f}" for key, name in _OTHER_SCORES.items() if key in metrics]
    show(f"  also     {', '.join(others)}; {metrics['under_grading']:.0%} under-graded")
    for promise in result["promises"]:
        _show_promise(promise)
    _show_weak_spots(result["weak_spots"], result["weak_spot_search"])
    _show_reliance(result)


def _show_promise(promise: Values) -> None:
    among = promise["among"]
    found = f"{promise['failures'] / among:.1%}" if among else "none to test"
    where = f", where {promise['part']}" if promise["part"] else ""
    verdict = _MISSED.get(promise["verdict"], "") if promise["binding"] else ""
    allowed = f"promised: at most {100 * promise['allowed']:g}%{verdict}"
    line = f"{promise['words']}{where}: {found} ({allowed})"
    if promise["price"] is not None:
        line += f"; {promise['price_words']}: {promise['price']:.2f}"
    show(f"  {promise['decision']:9}{line}")


def _show_weak_spots(spots: list[Values], search: Values) -> None:
    if not search["ran"]:
        _show_paragraph("weak", f"no search for weak spots was made, as {search['why_not']}")
    for spot in spots:
        words = (
            f"misses {spot['missed']:,} of {spot['severe']:,} severe cases where {spot['where']}"
        )
        if n_repeated := spot["missed"] - spot["further_missed"]:
            words += f" ({n_repeated:,} of these misses also counted above)"
        _show_paragraph("weak", words)


def _show_reliance(result: Values) -> None:
    """How far the deciding findings, the recorded grades and the max rule can be relied on."""
    if drivers := result["drivers"]:
        words = (
            f"refits agree on the deciding finding {drivers['agreement']:.0%} of the time; it is "
            f"in doubt in {drivers['in_doubt']:,} of {drivers['cases']:,} cases that have several "
            "findings and more than the lowest grade"
        )
        if drivers["doubtful"]:
            words += ". Do not rely on this model to name the finding that sets a grade."
        _show_paragraph("driver", words)
    if share := result["wrong_grades"]:
        _show_paragraph(
            "records",
            f"about {share:.1%} of the recorded grades look wrong. The model allows for that, and "
            "`mol audit` lists those to check.",
        )
    if advice := result["context_advice"]:
        _show_paragraph("context", advice["text"])
        show(*(f"{'':13}{line}" for line in advice["line"].splitlines()))


def _show_paragraph(heading: str, text: str) -> None:
    first = f"  {heading:9}"
    rest = " " * len(first)
    show(*textwrap.wrap(text, LINE_WIDTH, initial_indent=first, subsequent_indent=rest))


def evaluation(result: Result, options: Options) -> None:
    where = ", ".join(options.data or ["its holdout"])
    show(f"{result['model_uri']} on {result['cases']['test']:,} cases of {where}:")
    _show_scores(result)
    _show_holdout(result)
    show(f"  report   {short(result['report'])}", "")
    rows = [
        [
            total["grade"],
            total["recorded"],
            f"{total['expected']:.0f}",
            result["metrics"].get(f"recall_{total['grade']}", ""),
            result["metrics"].get(f"auc_{total['grade']}", ""),
        ]
        for total in result.details["totals"]
    ]
    show_table(["grade", "cases", "expected", "recall", "AUC of this or worse"], rows)
    scores = ["mae", "rps", "under_grading"]
    for name, parts in result["by"].items():
        rows = [
            [
                *(part[key] for key in ("value", "cases", "severe", "missed")),
                "{:.0%} to {:.0%}".format(*part["missed_interval"]) if part["severe"] else "",
                *(part["metrics"][score] for score in scores),
            ]
            for part in parts
        ]
        show("")
        show_table([name, "cases", "severe", "missed", "95% interval", *scores], rows)


def predictions(result: Values, options: Options) -> None:
    show(f"Graded {result['graded']:,} of {result['cases']:,} cases with {result['model_uri']}.")
    show(*(f"  {path}: {rows:,} rows" for path, rows in result["rows"].items()), "")
    header = ["grade", "expected", "90% interval"]
    rows = {
        grade: [grade, f"{total['expected']:,.1f}", _interval_of(total)]
        for grade, total in result["totals"].items()
    }
    if not options.settings:
        show_table(header, rows.values())
        return
    for grade, row in rows.items():
        change = result["totals"][grade]["expected"] - result["totals_before"][grade]["expected"]
        row.append(f"{change:+,.1f}")
    show_table([*header, "change"], rows.values())
    show("", *(f"With {change}." for change in result["set"]), result["caution"])


def _interval_of(total: Values) -> str:
    if total["low"] is None:
        return "not known"
    return f"{total['low']:,.0f} to {total['high']:,.0f}"


def forecast(result: Result, options: Options) -> None:
    show("Forecast {things:,} things for {on} with {model_uri}.".format(**result))
    show(f"  {result['output']}: {_order_of_list(result['listed'], result['withheld'])}", "")
    if result["withheld"]:
        _show_withheld(result)
    expected = f"Expect {result['expected_severe']:,.1f} of them to be {result['severe']}"
    if result["severe"] != result.details["scale"][-1]:
        expected += " or worse"
    if result["listed"] < result["things"]:
        expected += f", against {result['expected_at_random']:,.1f} of as many picked at random"
    show(f"{expected}.")
    if result["withheld"]:
        show("That counts the things with no grade by their `risk`, which may be too low.")
    if result["latest_case"]:
        show(f"The latest case on record before that day is of {result['latest_case']}.")
    show(*(f"With {change}." for change in result["set"]))
    for column, how in result["assumed"].items():
        show(f"{column} changes from case to case, and is taken to be {how}. --set says otherwise.")


def _order_of_list(n_listed: int, n_withheld: int) -> str:
    if not n_withheld:
        return f"{n_listed:,} rows, the riskiest first"
    if n_withheld >= n_listed:
        return f"{n_listed:,} rows, all of things with no grade"
    return f"{n_listed:,} rows, first the {n_withheld:,} with no grade and then the riskiest"


def _show_withheld(result: Values) -> None:
    """Why some things head the list whatever their risk, and how to get past them."""
    n_withheld = result["withheld"]
    words = (
        f"The model cannot be trusted on {n_withheld:,} of the things, and the column `doubt` says "
        "why. They come first, as they could be the worst of all."
    )
    if result["listed"] < result["things"] and n_withheld < result["things"]:
        n_others = min(result["listed"], result["things"] - n_withheld)
        words += (
            f" `--top {n_withheld + n_others}` lists them and the {n_others:,} riskiest others."
        )
    show(*textwrap.wrap(words, LINE_WIDTH))


def points(result: Result, options: Options) -> None:
    if options.output:
        show(f"Wrote the points table of {result['model_uri']} to {options.output}.")
        return
    sheet = result.details["sheet"]
    wrapper = textwrap.TextWrapper(LINE_WIDTH, " " * 2, " " * 7, break_on_hyphens=False)

    def show_wrapped(heading: str, sentences: Sequence[str]) -> None:
        show("", heading)
        for sentence in sentences:
            show(*wrapper.wrap(sentence))

    show(sheet.title)
    show_wrapped("1. Read the records", sheet.reading)
    show_wrapped("2. Add up the points of each finding", [sheet.adding])
    for view, finding in sheet.findings.items():
        lines = [line for line in sheet.lines if line["view"] == view]
        scored = [f"{line['points']:+3d}  {line['words']}" for line in lines]
        show_wrapped(view, [finding, *scored])
    show_wrapped("3. Look up the highest total", sheet.looking_up)
    show("")
    show_table(*sheet.totals.actions())
    show_wrapped("Cases that the total does not settle", sheet.exceptions)
    show("", "The chance of each grade", "")
    show_table(*sheet.totals.chances())


def suggestions(result: Values, options: Options) -> None:
    queries = f"{result['picks']:,} queries"
    if 0 < result["pieces"] < result["picks"]:
        queries += f" ({result['pieces']:,} of them about pieces)"
    about = "pieces of " if result["pieces"] == result["picks"] else ""
    show(
        f"Wrote {queries} about {about}{result['pool']:,} open cases to {options.output}.",
        f"  model  {result['model']}",
        f"Fill in its column 'grade', then list it in {options.spec}:",
        _worksheets_line(options),
    )


def audit(result: Result, options: Options) -> None:
    first = result.details["sheet"].loc[: SUSPECTS_SHOWN - 1, :"chance_wrong"]
    show_table(list(first), first.astype(object).fillna("").itertuples(index=False))
    show(
        f"\nWrote the {result['listed']:,} least likely grades to {options.output}.",
        f"By the model's reckoning, about {result['expected_wrong']:,.0f} of them are wrong.",
        f"To correct or confirm one, fill in its 'grade', then list the sheet in {options.spec}:",
        _worksheets_line(options),
        f"Or check them in a page: mol review {shlex.quote(str(options.spec))}",
    )


def _worksheets_line(options: Options) -> str:
    from_spec = path_from(options.spec.absolute().parent, options.output.absolute())
    return f"  worksheets: [{from_spec}]"


def comparison(result: Values, options: Options) -> None:
    def starred(p: float) -> str:
        return f"{p:.2g}*" if p < result["level"] else f"{p:.2g}"

    best = result["methods"][0]
    against_best = {
        test["worse"]: [starred(test[key]) for key in ("p", "p_corrected", "p_rps")]
        for test in result["tests"]
        if test["better"] == best["name"]
    }
    rows = (
        [
            row["name"],
            row["mean"],
            "{:.3f} to {:.3f}".format(*row["interval"]),
            row["metrics"]["rps"],
            f"{row['fit_seconds']:.1f} s",
            *against_best.get(row["name"], ["", "", ""]),
        ]
        for row in result["methods"]
    )
    what = "spec and method" if best["spec"] else "method"
    tests = ["p", "corrected p", "p of RPS"]
    show_table([what, result["loss"], "95% interval", "RPS", "fit", *tests], rows)
    if result["in_time"]:
        splits = (
            f"The latest {options.test_share:.0%} of the cases, by {result['in_time']}, are cut "
            f"into {options.repeats} periods. Each is tested after training on earlier cases alone."
        )
    else:
        splits = f"Each of {options.repeats} random splits tests on {options.test_share:.0%}."
    words = (
        f"{splits} Each p is a paired t-test against {best['name']}, and * means below 1%. The "
        "splits share training cases, so trust the corrected p, and that of the RPS, which is "
        "corrected too."
    )
    show("", *textwrap.wrap(words, LINE_WIDTH), f"Plot: {short(result['plot'])}")


def simulation(result: Values, options: Options) -> None:
    def with_interval(mean: float, interval: list[float], digits: int) -> str:
        return f"{mean:.{digits}f} ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})"

    rows = []
    for name, by_loss in result["strategies"].items():
        by_rps = by_loss["rps"]
        rows.append(
            [
                name,
                with_interval(by_rps["mean"][-1], by_rps["interval"][-1], digits=3),
                with_interval(by_loss["mean"][-1], by_loss["interval"][-1], digits=3),
                with_interval(by_rps["labels_saved"], by_rps["labels_saved_interval"], digits=0),
            ]
        )
    last = result["sizes"][-1]
    header = ["strategy", f"RPS at {last}", f"{result['loss']} at {last}"]
    words = f"In brackets are 95% intervals over {options.repeats} splits. "
    if result["query"] == "case":
        show_table([*header, "labels saved"], rows)
        words += "Labels saved: how much sooner than random choice a strategy reaches the same RPS."
    else:
        for row, found in zip(rows, result["strategies"].values(), strict=True):
            row += [f"{found['answers']:,}", f"{found['simulated']:,}"]
        show_table([*header, "cost saved", "answers", "simulated"], rows)
        words += (
            "Costs are in average cases, and `random` grades whole cases. Cost saved: how much "
            "sooner than `random` a strategy reaches the same RPS. Answers are those of all splits."
        )
    show("", *textwrap.wrap(words, LINE_WIDTH))
    if any(found["simulated"] for found in result["strategies"].values()):
        words = (
            "The data does not hold the simulated answers. They were drawn from a model of all its "
            "grades, so that they agree with each case's grade. A real expert may teach less, "
            "as a model learns easily from another like it."
        )
        show(*textwrap.wrap(words, LINE_WIDTH))
    show(f"Plot: {short(result['plot'])}")


def table_one(result: Values, options: Options) -> None:
    rows = (
        [title, *("failed" if mae is None else mae for mae in row.values())]
        for title, row in result["table"].items()
    )
    columns = next(iter(result["table"].values()))
    show_table(["MAE", *columns], rows)
    show(f"\nWith the paper's figures, floors and significance: {short(result['page'])}")


def versions(result: Values, options: Options) -> None:
    if not result["versions"]:
        show("No model has been trained here yet.")
        return
    losses = ["rps", "mae", "mse", "amae", "oci", "under_grading"]
    rows = (
        [
            version["name"],
            version["version"],
            " ".join(mark for mark in ("champion", "damaged") if version[mark]),
            version["method"],
            f"{datetime.fromisoformat(version['created']).astimezone():%Y-%m-%d %H:%M}",
            *(version["metrics"].get(name, "") for name in losses),
            version["holdout_id"] or "",
            version["decision"] or "",
        ]
        for version in result["versions"]
    )
    header = ["model", "version", "", "method", "trained", *losses, "holdout", "retraining"]
    show_table(header, rows)
    tell_links({each["name"]: each["url"] for each in result["versions"] if each["champion"]})


def pruning(result: Values, options: Options) -> None:
    verb = "Would remove" if result["dry_run"] else "Removed"
    numbers = ", ".join(map(str, sorted(result["removed"]))) or "none"
    cache = result["cache"]
    show(
        f"{verb} versions of {result['name']}: {numbers}; "
        f"and {cache['files']:,} cached results and embeddings ({cache['bytes'] / 1e6:,.1f} MB).",
        *(f"  version {number} stays: {why}" for number, why in result["kept"].items()),
    )
