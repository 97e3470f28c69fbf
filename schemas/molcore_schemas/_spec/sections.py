"""The keys `history` and `earlier`, which turn grading into forecasting."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args, get_type_hints

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from molcore import MolError
from molcore.decisions import DECISIONS, Decision, decision_type
from molcore.errors import did_you_mean
from molcore.internal import resolve_scale
from molcore_schemas._fields import Name, Names, Section
from molcore_schemas._text import NUMBER

TRACK_RECORD = "track record"
"""The view that `history` adds. Each case has one finding in it, which sums up its history."""
DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30.5, "year": 365.25}


class HistorySpec(Section):
    """Cases with the same values in `of` are of one thing, and `at` says when each was."""

    of: Annotated[Names, Field(min_length=1)]
    at: Name

    @property
    def columns(self) -> list[str]:
        return [*self.of, self.at]


class Reach(NamedTuple):
    """How far back a view reads. The unit is one of DAYS, "case", or "" for that of `at`."""

    amount: float
    unit: str

    @classmethod
    def of(cls, text: str) -> Reach:
        if (text := text.strip().lower()) == "all":
            return cls(float("inf"), "case")
        found = re.fullmatch(rf"(\d+(?:\.\d+)?) *(?:({'|'.join(DAYS)}|case)s?)?", text)
        if not found or float(found[1]) < (1 if found[2] == "case" else 1e-9):
            raise ValueError("must be `all`, or a length such as 730 days, 6 hours or 3 cases")
        return cls(float(found[1]), found[2] or "")

    @property
    def days(self) -> float:
        """Months and years are rounded up, so that a year reaches the same day of the last."""
        days = self.amount * DAYS[self.unit]
        return math.ceil(days) if self.unit in ("month", "year") else days


def _checked(text: str) -> str:
    Reach.of(text)
    return text


Earlier = Annotated[str, BeforeValidator(str), AfterValidator(_checked)]


class SplitSpec(Section):
    """Holds out the cases from some time onward, in place of a hashed share of all."""

    model_config = ConfigDict(serialize_by_alias=True)

    column: Name
    start: Annotated[str | None, Field(alias="from")] = None
    latest: Annotated[float, Field(gt=0, lt=1)] | None = None

    @field_validator("start", mode="before")
    @classmethod
    def _date_or_number(cls, value: Any) -> Any:
        if value is None or re.fullmatch(NUMBER, text := str(value).strip()):
            return value if value is None else text
        try:
            if re.match(r"\d{4}-\d\d", text):
                np.datetime64(text, "s")
                return text
        except ValueError:
            pass
        raise ValueError("must be a date with the year first, such as 2018-01-31, or a number")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.start is None) == (self.latest is None):
            raise ValueError("give either `from` or `latest`")
        return self


class RetrainSpec(Section):
    margin: Annotated[float, Field(ge=0)] = 0.03
    under_grading_margin: Annotated[float, Field(ge=0, le=1)] = 0.03
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.9


Event = Literal["failed", "promoted", "kept", "drift"]


class NotifySpec(Section):
    """`url_env` names the environment variable that holds a webhook's address, which is secret."""

    url_env: str
    when: Annotated[list[Event], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = (
        list(get_args(Event))
    )

    @field_validator("url_env")
    @classmethod
    def _a_name(cls, value: str) -> str:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
            raise ValueError(
                "must be the name of an environment variable, such as MOL_NOTIFY_URL. "
                "The address itself is a secret, and does not belong in the spec"
            )
        return value


class DecisionSpec(Section):
    """The checked settings of one decision, with an attribute for each."""

    model_config = ConfigDict(extra="allow")


class DecideSpec(Section):
    """It has an attribute for each decision, which is None unless the spec asks for it."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _each_decision(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: _checked(key, value) for key, value in given.items() if value is not None}

    @classmethod
    def __get_pydantic_json_schema__(cls, _: Any, handler: Any) -> Any:
        kinds: dict[str, Any] = dict(DECISIONS)
        keys: dict[str, Any] = {k: (_section(kind) | None, None) for k, kind in kinds.items()}
        return handler(create_model(cls.__name__, **keys).__pydantic_core_schema__)

    def __getattr__(self, key: str) -> Any:
        if key in DECISIONS:
            return (self.model_extra or {}).get(key)
        return super().__getattr__(key)  # type: ignore[misc]

    def build(self) -> list[Decision]:
        """The decisions that are asked for, not yet calibrated."""
        return [decision_type(key)(**dict(settings)) for key, settings in self]

    @property
    def needs(self) -> list[str]:
        """The columns that the decisions read."""
        return list(dict.fromkeys(name for each in self.build() for name in each.needs()))

    def faults(self, scale: list[Any]) -> Iterator[str]:
        """The ways in which they do not suit the scale."""
        for decision in self.build():
            try:
                decision.check(resolve_scale(scale))
            except MolError as error:
                yield f"decide.{decision.key}: {str(error).removesuffix('.')}"


def _checked(key: str, given: Any) -> DecisionSpec:
    """Faults are raised with their place, by which the spec's reader finds their line."""
    place: tuple[str, ...] = (key,)
    try:
        kind: Any = decision_type(key)
        section = _section(kind)
        if isinstance(given, list) and kind.shorthand:
            given = {kind.shorthand: given}
        known = section.model_fields
        if not isinstance(given, dict | Section):
            raise MolError(f"must hold keys and values. Its keys are {', '.join(known) or 'none'}")
        for name in given if isinstance(given, dict) else ():
            if name not in known:
                place = (key, name)
                hint = did_you_mean(name, known) or f" The keys here are {', '.join(known)}"
                raise MolError(f"unknown key.{hint}")
        settings = dict(section.model_validate(given))
        kind(**settings)
    except ValidationError as error:
        faults: list[Any] = [each | {"loc": (key, *each["loc"])} for each in error.errors()]
    except MolError as error:
        faults = [{"type": "value_error", "loc": place, "input": None, "ctx": {"error": error}}]
    else:
        return DecisionSpec(**settings)
    raise ValidationError.from_exception_data("decide", faults)


@cache
def _section(kind: Any) -> type[Section]:
    types = get_type_hints(kind)
    keys: dict[str, Any] = {
        key.name: (types[key.name], ... if key.default is dataclasses.MISSING else key.default)
        for key in dataclasses.fields(kind)
        if key.init
    }
    return create_model(f"{kind.__name__}Spec", __base__=Section, **keys)
