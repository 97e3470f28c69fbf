"""What `mol` does, as plain functions. Each is the one declaration of its command and its flow.

An operation's parameters are its options, and its docstring is its help. `mol --help` imports every
module here, so an operation imports pandas, scikit-learn and MLflow only when it runs.
"""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

from molcore_flows._runtime.tables import endings


class Result(dict[str, Any]):
    """What an operation reports, as JSON values. `details` has more, which only its text needs."""

    def __init__(self, values: dict[str, Any], **details: Any) -> None:
        super().__init__(values)
        self.details = details


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _names_in(_: object, tokens: list[Token]) -> list[str]:
    return [name for token in tokens for name in split_names(token.value)]


def _paths(_: object, tokens: list[Token]) -> list[Path]:
    return [Path(token.value) for token in tokens]


def _folder_or_address(_: object, tokens: list[Token]) -> Path | str:
    """An address stays text, as a `Path` would drop one of its slashes."""
    text = tokens[0].value
    return text if "://" in text else Path(text)


# The options that several operations share.

SpecFile = Annotated[Path, Parameter(help="The YAML file that says what the data means.")]
SpecFiles = Annotated[
    Path | list[Path],
    Parameter(help="One spec, or several of the same cases.", converter=_paths, n_tokens=-1),
]
DataDir = Annotated[
    Path | str | None,
    Parameter(
        help="The folder or address of the data files, if they are not beside the spec.",
        converter=_folder_or_address,
    ),
]
Json = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
OUTPUT = ("--output", "-o")
OutputFile = Annotated[Path, Parameter(name=OUTPUT)]
OptionalOutput = Annotated[Path | None, Parameter(name=OUTPUT)]
TABLE_NAMES = endings("NAME")
ModelUri = Annotated[
    str | None, Parameter(help="A model's URI, folder or version. Default: the champion.")
]
Dask = Annotated[str | None, Parameter(help='Run on Dask: "local", or a scheduler\'s address.')]
Accept = Annotated[
    list[str] | None,
    Parameter(help="CODE or CODE:COLUMN of a refusal: say that it is meant, as `accept` does."),
]
RunName = Annotated[str | None, Parameter(help="The run's name in MLflow.")]
Tags = Annotated[list[str] | None, Parameter(help="KEY=VALUE: a tag for the run in MLflow.")]
Settings = Annotated[list[str] | None, Parameter(name="--set")]
Top = Annotated[int | None, Parameter(help="List only so many, the riskiest first.")]
Carry = Annotated[
    list[str] | None,
    Parameter(consume_multiple=True, help="Columns to copy into the list, such as an address."),
]
HowMany = Annotated[int, Parameter(name=["--number", "-n"])]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True, converter=_names_in)]
"""Several names, which may be given with spaces or with commas."""
