"""Commands that train a model."""

import shlex
from pathlib import Path
from typing import Any

from molcore_flows._cli.options import Accept, Dask, DataDir, Json, SpecFile, run_flow
from molcore_flows._runtime.console import short, show, tell, wants_text


def demo(folder: Path = Path("mol-demo"), /, *, as_json: Json = False) -> None:
    """Write a simulated project and train on it.

    Parameters
    ----------
    folder
        Where to write it.
    """
    from molcore_flows._demo import write_demo

    spec = write_demo(folder)
    tell(f"{folder} holds simulated inspections of pipes. None of the data is real.")
    result = run_flow("_training.train", "train", spec=spec)
    if wants_text(result | {"spec": str(spec), "simulated": True}, as_json):
        _show_training(result)
        path = shlex.quote(str(spec))
        show(
            "",
            "That was simulated data. Try next:",
            f"  mol predict {path} -o grades.csv --findings findings.csv",
            f"  mol suggest {path} -n 10 -o worksheet.csv",
            f"  mol explain {path} S0001",
            f"  mol review {path}",
            f"  mol compare {path} --repeats 3",
            "  mol ui",
            "  mol init YOUR_TABLE.csv -o spec.yaml",
        )


def train(
    spec: SpecFile,
    /,
    *,
    data_dir: DataDir = None,
    method: str | None = None,
    base: str | None = None,
    loss: str | None = None,
    accept: Accept = None,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Train a model, score it on the holdout, and register it.

    Parameters
    ----------
    method
        Instead of the spec's: joint, blend, la, cd, flat, or any that `mol plugins` lists.
    base
        Instead of the spec's. `mol plugins` lists them.
    loss
        Instead of the spec's: mae, mse, amae, oci, or a plugin's.
    """
    choices = {"method": method, "base": base, "loss": loss, "accept": accept, "dask": dask}
    result = run_flow("_training.train", "train", spec=spec, data_dir=data_dir, **choices)
    if wants_text(result, as_json):
        _show_training(result)
        if result["champion"] != result["version"]:
            command = f"mol models promote {shlex.quote(str(spec))} {result['version']}"
            show(f"Version {result['champion']} is still the champion. To replace it: {command}")


def retrain(
    spec: SpecFile,
    /,
    *,
    data_dir: DataDir = None,
    accept: Accept = None,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Train a challenger if anything has changed, and promote it only if it is not worse."""
    result = run_flow(
        "_training.retrain", "retrain", spec=spec, data_dir=data_dir, accept=accept, dask=dask
    )
    if wants_text(result, as_json):
        show(f"{result['decision']}: {result['reason']}")
        if "metrics" in result:
            _show_training(result)
            shifts = [
                f"{s['what']} (PSI {s['psi']:.2f}{', ungraded cases' * (s['cases'] == 'ungraded')})"
                for s in result["drift"][:8]
            ]
            show(f"  drift    {', '.join(shifts) or 'none found'}")


def _show_training(result: dict[str, Any]) -> None:
    cases, served = result["cases"], result["served_cases"]
    show(
        f"Trained {result['method']} on {cases['train']:,} cases. On {cases['test']:,} unseen:",
        *score_lines(result),
        f"  model    {result['model_uri']}"
        + " (champion)" * (result["champion"] == result["version"])
        + f", fitted again on {served:,} cases" * (served != cases["train"]),
        f"  report   {short(result['report'])}",
    )


def score_lines(result: dict[str, Any]) -> list[str]:
    """The main scores beside the rivals', and each promise beside its outcome."""
    metrics, lines = result["metrics"], []
    for score, plain in (("mae", "always the median"), ("rps", "ignoring the findings")):
        rivals = [
            f"{words}: {metrics[key]:.3f}"
            for key, words in ((f"median_{score}", plain), (f"flat_{score}", "flat model"))
            if key in metrics
        ]
        beside = f"  ({', '.join(rivals)})" if rivals else ""
        lines.append(f"  {score.upper():9}{metrics[score]:.3f}{beside}")
    names = {"log_loss": "log loss", "mse": "MSE", "amae": "AMAE", "oci": "OCI"}
    names |= {"finding_mae": "MAE of findings", "cost": "cost"}
    others = [f"{words} {metrics[key]:.3f}" for key, words in names.items() if key in metrics]
    lines.append(f"  also     {', '.join(others)}; {metrics['under_grading']:.0%} under-graded")
    for p in result["promises"]:
        found = f"{p['failures'] / p['among']:.1%}" if p["among"] else "none to test"
        price = "" if p["price"] is None else f"; {p['price_words']}: {p['price']:.2f}"
        lines.append(
            f"  {p['decision']:9}{p['words']}: {found} "
            f"(promised: at most {100 * p['allowed']:g}%){price}"
        )
    for spot in result["weak_spots"]:
        missed = f"{spot['missed']:,} of {spot['severe']:,} severe cases"
        lines.append(f"  weak     misses {missed} where {spot['where']}")
    return lines
