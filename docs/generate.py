"""Writes the pages that come from the code: api.md, codes.md, and the kinds in model-format.md."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

from molcore._storage.kinds import all_kinds
from molcore_schemas import _codes

FOLDER = Path(__file__).parent
MODULES = [
    "molcore",
    *(f"molcore.{m}" for m in ("active", "columns", "datasets", "decisions", "inspection")),
    *(f"molcore.{m}" for m in ("joint", "metrics", "ordinal", "pieces")),
    *("molcore_schemas", "molcore_plugins", "molcore_plugins.testing"),
    *("molcore_flows", "molcore_flows.flows"),
]
BUILT_FOR_THE_USER = (
    "Assessment",
    "Candidates",
    "Cases",
    "DataError",
    "Dataset",
    "JointProblem",
    "Spec",
)
# These have further members, which serve the flows and may change.
ONLY = {
    "Spec": (),
    "Dataset": ("at_least", "at_most", "digest", "skipped", "y"),
    "Encoded": ("of",),
    "molcore.columns": (
        "ColumnError",
        "ColumnType",
        "Doubt",
        "Encoded",
        "EncodedColumn",
        "register",
    ),
    "molcore.inspection": ("feature_effects", "plot_effects"),
}
KINDS = "| Kind | Fields | Holds |\n|---|---|---|\n"


def call(name, function):
    """The name with its parameters, without their annotations."""
    signature = inspect.signature(function)
    parameters = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def text(value):
    return f"```text\n{inspect.getdoc(value)}\n```\n"


def members(cls, shown):
    """Each public method and property that this project defines; once only, if it is inherited."""
    owners = [owner for owner in cls.__mro__ if owner.__module__.startswith("molcore")]
    for name in sorted({name for owner in owners for name in vars(owner) if name[0] != "_"}):
        if name not in ONLY.get(cls.__name__, [name]):
            continue
        member = getattr(cls, name)
        is_method = inspect.ismethod(member) or inspect.isfunction(member)
        is_field = name in getattr(cls, "__dataclass_fields__", ())
        if is_field or name.endswith("_request") or not (is_method or hasattr(member, "__get__")):
            continue
        title, doc = call(name, member) if is_method else name, inspect.getdoc(member)
        if not doc:
            continue
        first = shown.setdefault((title, doc), cls.__name__)
        yield (
            f"`{title}`\n\n{text(member)}"
            if first == cls.__name__
            else f"`{name}` is described under `{first}`.\n"
        )


def api():
    parts = ["# API reference\n", "`make docs` writes this page from the docstrings.\n"]
    seen, shown = set(), {}
    for module in map(importlib.import_module, MODULES):
        parts += [f"## {module.__name__}\n", f"{inspect.getdoc(module).splitlines()[0]}\n"]
        for name in ONLY.get(module.__name__, module.__all__):
            value = getattr(module, name)
            value = getattr(value, "fn", value)  # a flow's function
            if not (inspect.isclass(value) or inspect.isfunction(value)) or value in seen:
                continue
            seen.add(value)
            assert value.__doc__, f"{name} needs a docstring"
            bare = name in BUILT_FOR_THE_USER or (
                inspect.isclass(value) and issubclass(value, Exception)
            )
            parts += [f"### {name}\n", *([] if bare else [f"`{call(name, value)}`\n"]), text(value)]
            parts += members(value, shown) if inspect.isclass(value) else []
    return "\n".join(parts)


def model_format():
    rows = []
    for name, kind in sorted(all_kinds().items()):
        if not kind.cls.__module__.startswith("molcore"):  # a plugin's or a test's
            continue
        if dataclasses.is_dataclass(kind.cls):
            fields = [
                f"`{f.name}`"
                for f in dataclasses.fields(kind.cls)
                if f.init or f.name.endswith("_")
            ]
        else:
            taken = inspect.signature(kind.cls).parameters
            fields = [*(f"`{p}`" for p in taken if p not in kind.without), "what it learned"]
        summary = " ".join(inspect.getdoc(kind.cls).split("\n\n")[0].split())
        assert not summary.startswith(f"{kind.cls.__name__}("), f"{name} needs a docstring"
        rows.append(f"| `{name}` | {', '.join(fields)} | {summary} |\n")
    page = (FOLDER / "model-format.md").read_text("utf-8")
    return re.sub(rf"{re.escape(KINDS)}(\|.*\n)*", lambda _: KINDS + "".join(rows), page)


CODES = """\
# Codes

Every error and warning about data has a code, which stays the same when its wording changes.
`--json` gives it as `code`, and those of warnings as
`warning_codes`. In Python it is the attribute `code` of a `MolError` or a `MolWarning`.
[Checks of new cases](checks.md) explains the rule behind them. `make docs` writes this page.
"""
OUTCOMES = {
    "Evidence of a wrong result": (
        _codes.ACCEPTABLE,
        "The data is refused, or single cases are marked. If it is meant, list the code under "
        "`accept` in the spec, as CODE or CODE:COLUMN, or give it to `--accept`.",
    ),
    "Faulty rows": (
        _codes.FAULTY_ROWS,
        "The data is refused, unless `invalid_rows: skip` leaves out the cases of these rows.",
    ),
    "Errors": (_codes.ERRORS, "The command stops with exit code 2, and says what to change."),
    "Warnings": (_codes.WARNINGS, "The command goes on, as its result is right all the same."),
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
