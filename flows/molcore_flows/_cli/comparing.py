"""Commands that compare methods."""

from pathlib import Path

from molcore_flows._cli.options import (
    Dask,
    DataDir,
    Json,
    Names,
    OptionalOutput,
    SpecFile,
    names,
    run_flow,
)
from molcore_flows._runtime.console import short, show, show_table, wants_text


def compare(
    spec: SpecFile,
    /,
    *,
    data_dir: DataDir = None,
    methods: Names = None,
    bases: Names = None,
    repeats: int = 10,
    test_share: float = 0.25,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Compare methods on the same repeated splits. A run that was stopped resumes.

    Parameters
    ----------
    methods
        Such as joint, la:kdlor, cd, flat. Default: joint, blend, la, cd, single-binary,
        standard and flat.
    bases
        Bases to try with every method that names none.
    repeats
        How many splits.
    test_share
        The share of cases that each split tests on.
    """
    result = run_flow(
        "_comparing.compare",
        "compare",
        spec=spec,
        data_dir=data_dir,
        methods=names(methods),
        bases=names(bases),
        repeats=repeats,
        test_share=test_share,
        dask=dask,
    )
    if not wants_text(result, as_json):
        return
    best = result["methods"][0]["method"]
    tests = {test["worse"]: test for test in result["tests"] if test["better"] == best}
    rows = (
        [
            *(row["method"], row["mean"], "{:.3f} to {:.3f}".format(*row["interval"])),
            row["metrics"].get("rps", ""),
            f"{row['fit_seconds']:.1f} s",
            *(
                _p(tests[row["method"]][k], result["level"]) if row["method"] in tests else ""
                for k in ("p", "p_corrected")
            ),
        ]
        for row in result["methods"]
    )
    show_table(["method", result["loss"], "95% interval", "RPS", "fit", "p", "corrected p"], rows)
    show(
        f"\nEach p is a paired t-test against {best} over {repeats} splits; * means below 1%.",
        "The splits overlap, so trust the corrected one.",
        f"Plot: {short(result['plot'])}",
    )


def reproduce(
    *,
    output: OptionalOutput = None,
    data_dir: Path | None = None,
    repeats: int = 40,
    side_repeats: int | None = None,
    quick: bool = False,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Reproduce Table I of the max-ordinal paper. A run that was stopped resumes.

    Parameters
    ----------
    output
        The Markdown page to write. Default: in the home folder.
    data_dir
        The folder with CBIS-DDSM's four files, to add it as a stand-in for INbreast.
    repeats
        Of each cell. The paper's 40 take some hours of processor time.
    side_repeats
        Fewer repeats for the literal circle and the stand-in.
    quick
        Two repeats, and no literal circle: a few minutes.
    """
    from molcore_flows._runtime.output import check_outputs

    check_outputs([output], data_dir.glob("**/*.csv") if data_dir else [])
    sizes = {"repeats": repeats, "side_repeats": side_repeats, "quick": quick}
    result = run_flow(
        "_comparing.reproduce", "reproduce", output=output, data_dir=data_dir, dask=dask, **sizes
    )
    if wants_text(result, as_json):
        table = result["table"]
        rows = (
            [title, *("failed" if v is None else v for v in row.values())]
            for title, row in table.items()
        )
        show_table(["MAE", *next(iter(table.values()))], rows)
        show(f"\nWith the paper's figures, floors and significance: {short(result['page'])}")


def _p(value: float, level: float) -> str:
    return f"{value:.2g}" + "*" * (value < level)
