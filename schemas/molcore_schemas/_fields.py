"""What the sections of a spec share. YAML's values arrive here as text."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from molcore import MolError
from molcore_schemas._text import NUMBER, name_key


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_texts(value: Any) -> Any:
    return [str(v) if isinstance(v, int | float | Path) else v for v in _as_list(value)]


def _as_translation(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {str(k).strip(): "" if v is None else _as_texts([v])[0] for k, v in value.items()}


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


def _typed(value: Any) -> Any:
    """The spec is read as text throughout; only a classifier's parameters need YAML's types."""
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
Lines = Annotated[list[int], BeforeValidator(_as_list)]
Character = Annotated[str, Field(pattern=r"^[\t -~]$")]
Parameters = dict[str, Annotated[Any, BeforeValidator(_typed)]]


class Section(BaseModel):
    # An error must not repeat its input, which may hold a password.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some keys. It is checked as if it had been read."""
        given = {key: getattr(self, key) for key in self.model_fields_set}
        try:
            return self.model_validate(given | changes, by_name=True)
        except ValidationError as error:
            faults = (": ".join([*map(str, e["loc"][:1]), reason(e)]) for e in error.errors())
            raise MolError(f"{'; '.join(faults)}.", code="invalid-spec") from None


def reason(error: Any) -> str:
    """What one of pydantic's errors says."""
    return str(error["msg"]).removeprefix("Value error, ").removesuffix(".")
