"""Writes the pages that come from the code: api.md, codes.md, and the kinds in model-format.md."""

import dataclasses
import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

from molcore import JointMOL
from molcore._methods.base import CaseEstimator
from molcore._storage.kinds import all_kinds
from molcore.decisions import Decision
from molcore.joint import Scorer
from molcore.ordinal import ThresholdClassifier
from molcore.pieces import Cutter
from molcore_schemas import _problems

FOLDER = Path(__file__).parent

# api.md

MODULES = [
    "molcore",
    "molcore.active",
    "molcore.columns",
    "molcore.datasets",
    "molcore.decisions",
    "molcore.inspection",
    "molcore.joint",
    "molcore.metrics",
    "molcore.ordinal",
    "molcore.pieces",
    "molcore_schemas",
    "molcore_plugins",
    "molcore_plugins.testing",
    "molcore_flows",
    "molcore_flows.flows",
]

# What api.md shows is promised to last. These tables keep out what only serves our other packages.
ONLY = {
    "molcore.columns": """
        Cells Change ColumnError ColumnReader ColumnType Doubt Encoded EncodedColumn Fault Proposal
        Rule Sample TableFormat Unreadable register
    """,
    "molcore.inspection": "feature_effects plot_calibration plot_confusion plot_effects",
    "Candidates": "",
    "Cases": """
        case_index concat counts deciding_pieces finding_grades findings from_findings from_wide
        piece_grades shape views with_deciding_pieces with_extras with_finding_grades
        with_piece_grades
    """,
    "Cells": "distinct sample text",
    "ColumnReader": "",
    "ColumnType": """
        compare_files doubts encode encoded_columns fit for_encoder guess_from is_empty
        learn_convention measures parse parts read_cell read_cells recognises show summarise
        value_rules values without
    """,
    "Dataset": "at_least at_most digest skipped y",
    "Encoded": "of",
    "Spec": "",
}
INTERNAL = {"check_base", "gives_log_odds", "search", "threshold_solver"}

MADE_BY = {
    "Assessment": "estimator.assess(cases)",
    "Candidates": "criterion.score(candidates: Candidates)",
    "Cases": "Cases.from_wide(...) or Cases.from_findings(...)",
    "Cells": "ColumnType.read_cells(cells: Cells, reader)",
    "ColumnReader": "ColumnType.read_cells(cells, reader: ColumnReader)",
    "Dataset": "load_dataset(spec)",
    "JointProblem": "Scorer.fit_views(problem: JointProblem, rng)",
    "Spec": "load_spec(path, data_dir=None)",
}
"""For a class whose constructor is not for users, the call that gives them an instance."""

BASES = (Decision, Scorer, ThresholdClassifier, Cutter)
"""Each is shown before its subclasses, which do not repeat what it says."""

API = """\
# API reference

This page lists the public classes and functions, by module. [Python](python.md) shows them in use.
Whatever the manual does not show may change, as may each package's module `internal`. `make docs`
writes this page from the docstrings.
"""
CONTRACT = """\
## What every estimator has

The estimators are {names}.
Each has the methods below, and scikit-learn's `get_params` and `set_params`. An estimator's own
entry gives only its parameters, its attributes and what it adds.
"""
POSTERIOR = "`JointMOL` and `BlendedMOL` also have these two, for active learning.\n"
FLOWS = "`mol COMMAND --help` describes the parameters, as the command's options.\n"


def signature(name, function):
    """The name with its parameters, without their annotations."""
    full = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in full.parameters.values()
        if parameter.name != "self"
    ]
    return name + str(full.replace(parameters=parameters, return_annotation=full.empty))


def class_signature(cls):
    """How a user gets an instance of the class, or catches it."""
    if cls.__name__ in MADE_BY:
        return MADE_BY[cls.__name__]
    if issubclass(cls, Exception) and cls.__name__ != "Unreadable":
        return f"class {cls.__name__}({cls.__base__.__name__})"
    return signature(cls.__name__, cls)


def entry(title, docstring):
    """A signature with its docstring. One plain paragraph needs no block of its own."""
    if "\n\n" in docstring:
        return f"`{title}`\n\n```text\n{docstring}\n```\n"
    return f"`{title}`: {docstring}\n"


def members(cls):
    """The signature and docstring of each public method and property that this project defines."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("molcore")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    if cls.__name__ in ONLY:
        names = set(ONLY[cls.__name__].split())
    found = {}
    for name in sorted(names - INTERNAL):
        member = getattr(cls, name)
        docstring = inspect.getdoc(member)
        if not docstring or name == "set_params" or name.endswith("_request"):
            continue  # the last two are scikit-learn's
        if inspect.ismethod(member) or inspect.isfunction(member):
            found[name] = signature(name, member), docstring
        elif isinstance(member, property | cached_property):
            found[name] = name, docstring
    return found


def public_names(module):
    """The module's classes and functions by name, with the base classes first."""
    names = ONLY[module.__name__].split() if module.__name__ in ONLY else module.__all__
    values = {name: getattr(module, name) for name in names}
    values = {name: getattr(value, "fn", value) for name, value in values.items()}  # of a flow
    return {
        name: value
        for name, value in sorted(values.items(), key=lambda item: item[1] not in BASES)
        if inspect.isclass(value) or inspect.isfunction(value)
    }


def is_estimator(value):
    return inspect.isclass(value) and issubclass(value, CaseEstimator)


def contract():
    """The section on what all estimators share."""
    molcore = importlib.import_module("molcore")
    names = [f"`{name}`" for name, value in public_names(molcore).items() if is_estimator(value)]
    shared = members(CaseEstimator)
    further = [member for name, member in members(JointMOL).items() if name not in shared]
    return [
        CONTRACT.format(names=", ".join(names)),
        *(entry(*member) for member in shared.values()),
        POSTERIOR,
        *(entry(*member) for member in further),
    ]


def class_section(cls):
    """A class's signature, its docstring, and the members that have not been described above."""
    parts = [entry(class_signature(cls), inspect.getdoc(cls))]
    described = {}
    if is_estimator(cls):
        described = members(JointMOL)
    elif issubclass(cls, Exception) and cls.__base__.__module__.startswith("molcore"):
        described = members(cls.__base__)
    for base in BASES:
        if issubclass(cls, base) and cls is not base:
            described = members(base)
            parts.append(f"It has the methods of [`{base.__name__}`](#{base.__name__.lower()}).\n")
    added = [member for name, member in members(cls).items() if member != described.get(name)]
    return parts + [entry(*member) for member in added]


def api():
    parts = [API, *contract()]
    seen = set()
    for module in map(importlib.import_module, MODULES):
        has_flows = module.__name__ == "molcore_flows.flows"
        parts += [f"## {module.__name__}\n", f"{inspect.getdoc(module).splitlines()[0]}\n"]
        if has_flows:
            parts.append(FLOWS)
        for name, value in public_names(module).items():
            if value in seen:  # another module exports it too
                continue
            seen.add(value)
            assert value.__doc__, f"{name} needs a docstring"
            parts.append(f"### {name}\n")
            if inspect.isclass(value):
                parts += class_section(value)
                continue
            docstring = inspect.getdoc(value)
            if has_flows:
                docstring = docstring.partition("\n\nParameters\n")[0]
            parts.append(entry(signature(name, value), docstring))
    return "\n".join(parts)


# model-format.md

KINDS = "| Kind | Fields | Holds |\n|---|---|---|\n"


def stored_fields(kind):
    if dataclasses.is_dataclass(kind.cls):
        fields = dataclasses.fields(kind.cls)
        return [f"`{field.name}`" for field in fields if field.init or field.name.endswith("_")]
    parameters = inspect.signature(kind.cls).parameters
    return [*(f"`{name}`" for name in parameters if name not in kind.without), "what it learned"]


def model_format():
    rows = []
    for name, kind in sorted(all_kinds().items()):
        if not kind.cls.__module__.startswith("molcore"):  # a plugin's or a test's
            continue
        summary = " ".join(inspect.getdoc(kind.cls).split("\n\n")[0].split())
        assert not summary.startswith(f"{kind.cls.__name__}("), f"{name} needs a docstring"
        rows.append(f"| `{name}` | {', '.join(stored_fields(kind))} | {summary} |\n")
    page = (FOLDER / "model-format.md").read_text("utf-8")
    return re.sub(rf"{re.escape(KINDS)}(\|.*\n)*", lambda _: KINDS + "".join(rows), page)


# codes.md

CODES = """\
# Codes

Every error and warning about data has a code, which stays the same when its wording changes.
`--json` gives it as `code`, and those of warnings as `warning_codes`. In Python it is the attribute
`code` of a `MolError` or a `MolWarning`. [Checks](checks.md) explains the rule behind them.
`make docs` writes this page.
"""
OUTCOMES = {
    "Evidence of a wrong result": (
        _problems.ACCEPTABLE,
        "The data is refused, or single cases are marked. If it is meant, list the code under "
        "`accept` in the spec, as CODE or CODE:COLUMN, or give it to `--accept`.",
    ),
    "Faulty rows": (
        _problems.FAULTY_ROWS,
        "The data is refused, unless `invalid_rows: skip` leaves out the cases of these rows.",
    ),
    "Errors": (_problems.ERRORS, "The command stops with exit code 2, and says what to change."),
    "Warnings": (_problems.WARNINGS, "The command goes on, as its result is right all the same."),
}


def codes():
    parts = [CODES]
    for heading, (meanings, outcome) in OUTCOMES.items():
        rows = "".join(f"| `{code}` | {meanings[code]} |\n" for code in sorted(meanings))
        parts.append(f"## {heading}\n\n{outcome}\n\n| Code | It means that |\n|---|---|\n{rows}")
    return "\n".join(parts)


PAGES = {"api.md": api, "codes.md": codes, "model-format.md": model_format}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (FOLDER / page).write_text(write(), "utf-8")
