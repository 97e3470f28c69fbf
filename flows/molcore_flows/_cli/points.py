"""The command that shows a points table. It starts no server."""

from molcore_flows._cli.options import Json, Model, OptionalOutput, SpecFile
from molcore_flows._runtime.console import show, show_table, wants_text


def points(
    spec: SpecFile, /, *, output: OptionalOutput = None, model: Model = None, as_json: Json = False
) -> None:
    """Show the two tables of a model that was trained with the method `points`.

    Parameters
    ----------
    output
        Write them to NAME.csv or NAME.xlsx, or to NAME.html as a page to print.
    """
    from molcore_flows._grading.model import model_for
    from molcore_flows._loading import open_spec
    from molcore_flows._report.page import render_points
    from molcore_flows._report.points import as_one_table, points_tables, stretches
    from molcore_flows._runtime.output import Output, check_outputs, input_files, publish

    declared = open_spec(spec)
    check_outputs([output], input_files(declared, spec))
    stored = model_for(declared, model)
    tables = points_tables(stored.bundle.estimator)
    if output:
        is_page = output.suffix.lower() in (".html", ".htm")
        content = (
            render_points(tables, declared, stored.version) if is_page else as_one_table(tables)
        )
        publish({output: Output("points", content, for_spreadsheet=True)})
    if not wants_text({"model_uri": stored.uri, **tables}, as_json):
        return
    if output:
        show(f"Wrote the points table of {stored.uri} to {output}.")
        return
    show("Add up the points of each finding. One that passes no line has 0.", "")
    rows = ([line["view"], line["words"], f"{line['points']:+d}"] for line in tables["lines"])
    show_table(["view", "if", "points"], rows)
    show("", "Then look up the highest total among the case's findings.", "")
    show_table(["total", "grade", *(f"p_{g}" for g in declared.scale)], stretches(tables["totals"]))
