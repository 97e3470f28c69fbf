"""Writes the sheets that experts fill in, and never over their work."""

from pathlib import Path

import pandas as pd

from molcore import MolError
from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
from molcore_schemas import Spec
from molcore_schemas.internal import has_answers


def check_sheet(path: Path, spec: Spec) -> None:
    """Refuse, before any work, to write over one of the inputs or a file with grades in it."""
    check_outputs([path], input_files(spec, *filter(None, [spec.path])))
    if path.is_file() and has_answers(path):
        raise MolError(
            f"{path} has grades in it, so it is not overwritten. Choose another name.",
            code="output-exists",
            shareable=f"{path.name} has grades in it, so it is not overwritten.",
        )


def write_sheet(path: Path, spec: Spec, purpose: str, sheet: pd.DataFrame) -> None:
    check_sheet(path, spec)  # an expert may have filled it in while a model was fitted
    publish({path: Output(purpose, sheet, for_spreadsheet=True)})
