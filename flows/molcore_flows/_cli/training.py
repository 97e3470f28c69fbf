"""Commands that train a model."""

import shlex
from pathlib import Path
from typing import Any

from molcore_flows._cli.console import short, show, tell, wants_text
from molcore_flows._cli.options import DataDir, Json, SpecFile, run_flow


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
    result = run_flow("_training.flow", "train", spec=spec)
    if wants_text(result | {"spec": str(spec), "simulated": True}, as_json):
        _show_training(result)
        path = shlex.quote(str(spec))
        show(
            "",
            "That was simulated data. Try next:",
            f"  mol predict {path} -o grades.csv --findings findings.csv",
            f"  mol suggest {path} -n 10 -o worksheet.csv",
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
    as_json: Json = False,
) -> None:
    """Train a model, score it on the holdout, and register it.

    Parameters
    ----------
    method
        Instead of the spec's: joint, la, cd, standard, tri-training or flat.
    base
        Instead of the spec's. `mol plugins` lists them.
    loss
        Instead of the spec's: mae, mse, amae, oci, or a plugin's.
    """
    choices = {"method": method, "base": base, "loss": loss}
    result = run_flow("_training.flow", "train", spec=spec, data_dir=data_dir, **choices)
    if wants_text(result, as_json):
        _show_training(result)
        if result["champion"] != result["version"]:
            command = f"mol models promote {shlex.quote(str(spec))} {result['version']}"
            show(f"Version {result['champion']} is still the champion. To replace it: {command}")


def retrain(spec: SpecFile, /, *, data_dir: DataDir = None, as_json: Json = False) -> None:
    """Train a challenger if anything has changed, and promote it only if it is not worse."""
    result = run_flow("_retraining.flow", "retrain", spec=spec, data_dir=data_dir)
    if wants_text(result, as_json):
        show(f"{result['decision']}: {result['reason']}")
        if "metrics" in result:
            _show_training(result)
            shifts = ", ".join(f"{s['what']} (PSI {s['psi']:.2f})" for s in result["drift"][:8])
            show(f"  drift    {shifts or 'none found'}")


def _show_training(result: dict[str, Any]) -> None:
    metrics, cases = result["metrics"], result["cases"]
    rivals = [
        f"{words}: {metrics[key]:.3f}"
        for key, words in (("median_mae", "always the median"), ("flat_mae", "flat model"))
        if key in metrics
    ]
    others = [f"{name.upper()} {metrics[name]:.3f}" for name in ("mse", "amae", "oci")]
    others += [f"MAE of findings {metrics['finding_mae']:.3f}"] if "finding_mae" in metrics else []
    show(
        f"Trained {result['method']} on {cases['train']:,} cases. On {cases['test']:,} unseen:",
        f"  MAE      {metrics['mae']:.3f}" + (f"  ({', '.join(rivals)})" if rivals else ""),
        f"  also     {', '.join(others)}; {metrics['under_grading']:.0%} under-graded",
        f"  model    {result['model_uri']}"
        + " (champion)" * (result["champion"] == result["version"]),
        f"  report   {short(result['report'])}",
    )
