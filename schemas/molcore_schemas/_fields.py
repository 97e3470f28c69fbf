"""Plain values to and from text: as a spec's sections read them, and as we write them back.

YAML's values arrive here as text. They leave as a spec would have them, or safe for a spreadsheet.
"""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from molcore import MolError
from molcore.internal import NUMBER, name_key


def as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_text(value: object) -> object:
    """Plain values become text. Anything else is left for pydantic to refuse."""
    return str(value) if isinstance(value, int | float | Path) else value


def _as_texts(value: object) -> list[object]:
    return [_as_text(item) for item in as_list(value)]


def _as_translation(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {
        str(code).strip(): "" if meaning is None else _as_text(meaning)
        for code, meaning in value.items()
    }


def _distinct(names: list[str]) -> list[str]:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{name!r} is listed twice")
        seen.add(name)
    return names


def _printable(text: str) -> str:
    if not name_key(text) or "\0" in text:
        raise ValueError("must not be blank")
    return text


def _typed(value: object) -> object:
    """The value with YAML's types, which only a classifier's parameters need."""
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, str):
        return value
    if re.fullmatch(NUMBER, value):
        return int(value) if re.fullmatch(r"[-+]?\d+", value) else float(value)
    return {"true": True, "false": False, "null": None}.get(value.lower(), value)


Name = Annotated[str, AfterValidator(_printable)]
Names = Annotated[list[Name], BeforeValidator(_as_texts), AfterValidator(_distinct)]
Values = Annotated[list[str], BeforeValidator(_as_texts)]
Translation = Annotated[dict[str, str], BeforeValidator(_as_translation)]
Lines = Annotated[list[int], BeforeValidator(as_list)]
Character = Annotated[str, Field(pattern=r"^[\t -~]$")]
Parameters = dict[str, Annotated[Any, BeforeValidator(_typed)]]

DUMPED_IF_SET = Field(exclude_if=lambda value: not value)
"""For a key that is off by default, so that a spec without it keeps its fingerprint."""


class Section(BaseModel):
    """Some keys of a spec. It cannot be changed, and refuses keys that it does not know."""

    # An error must not repeat its input, which may hold a password.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,  # most sections are only ever checked as parts of a spec
    )

    def replace(self, **changes: object) -> Self:
        """A copy with other values for some keys. It is checked as if it had been read."""
        try:
            return self.model_validate(given_keys(self) | changes, by_name=True)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                faults.append(
                    f"{fault['loc'][0]}: {reason(fault)}" if fault["loc"] else reason(fault)
                )
            raise MolError(f"{'; '.join(faults)}.", code="invalid-spec") from None


def given_keys(section: Section) -> dict[str, Any]:
    """The keys that were given, and not left to their defaults, with their values."""
    return {key: value for key, value in section if key in section.model_fields_set}


def reason(fault: ErrorDetails) -> str:
    """What one of pydantic's errors says."""
    return fault["msg"].removeprefix("Value error, ").removesuffix(".")


_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_PLAIN_YAML = re.compile(r"-?[\w/]([\w ./+-]*[\w.+-])?")


def yaml_text(value: object) -> str:
    """A text, list or mapping on one line, as it would be typed in a spec."""
    if isinstance(value, dict):
        pairs = (f"{yaml_text(key)}: {yaml_text(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(yaml_text, value))}]"
    text = str(value)
    if text == "..." or (_PLAIN_YAML.fullmatch(text) and text != "null"):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def defuse(text: str) -> str:
    """Text that a spreadsheet would run gets an apostrophe in front; `restore` undoes it."""
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(NUMBER, text) else text


def restore(text: str) -> str:
    """The text as it was before `defuse`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
