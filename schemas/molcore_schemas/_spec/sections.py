"""The smaller sections of a spec: `history`, `split`, `retrain`, `notify` and `decide`."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args, get_type_hints

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import InitErrorDetails

from molcore import MolError
from molcore.columns import parse_date
from molcore.decisions import Decision, decision_type
from molcore.errors import did_you_mean
from molcore.internal import NUMBER, Numbered, decision_types, resolve_scale
from molcore_schemas._fields import Name, Names, Section
from molcore_schemas._moments import Reach

TRACK_RECORD = "track record"
"""The view that `history` adds. Each case has one finding in it, which sums up its history."""


class HistorySpec(Section):
    """Cases with the same values in `of` are of one thing, and `at` says when each was."""

    of: Annotated[Names, Field(min_length=1)]
    at: Name

    @property
    def columns(self) -> list[str]:
        return [*self.of, self.at]


def _valid_reach(text: str) -> str:
    Reach.of(text)
    return text


Earlier = Annotated[str, BeforeValidator(str), AfterValidator(_valid_reach)]


class SplitSpec(Section):
    """Holds out the cases from some time onward, in place of a hashed share of all."""

    model_config = ConfigDict(serialize_by_alias=True)

    column: Name
    start: Annotated[str | None, Field(alias="from")] = None
    latest: Annotated[float, Field(gt=0, lt=1)] | None = None

    @field_validator("start", mode="before")
    @classmethod
    def _date_or_number(cls, value: object) -> str | None:
        if value is None:
            return None
        text = str(value).strip()
        if not re.fullmatch(NUMBER, text) and not _is_clear_date(text):
            raise ValueError(
                "must be a date with the year first, such as 2018-01-31, a period such as 2018-Q1, "
                "or a number"
            )
        return text

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.start is None) == (self.latest is None):
            raise ValueError("give either `from` or `latest`")
        return self


def _is_clear_date(text: str) -> bool:
    """2018-40 passes too, as its column may hold weeks."""
    try:
        parse_date(text)
    except MolError:
        return Numbered.of(text) is not None
    return True


class RetrainSpec(Section):
    """When a challenger takes the champion's place."""

    margin: Annotated[float, Field(ge=0)] = 0.03
    under_grading_margin: Annotated[float, Field(ge=0, le=1)] = 0.03
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.9


Event = Literal["failed", "promoted", "kept", "drift"]


class NotifySpec(Section):
    """`url_env` names the environment variable that holds a webhook's address, which is secret."""

    url_env: str
    when: list[Event] = list(get_args(Event))

    @field_validator("when", mode="before")
    @classmethod
    def _one_or_more(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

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
    """The key `decide`. Its keys are the registered decisions, and theirs are each one's fields.

    It has an attribute for each decision, which is None unless the spec asks for it.
    """

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _each_decision(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {key: _settings(key, value) for key, value in given.items() if value is not None}

    @classmethod
    def __get_pydantic_json_schema__(
        cls, _: object, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        keys: dict[str, Any] = {}
        for key, kind in decision_types.known.items():
            keys[key] = (_section_of(kind) | None, None)  # type: ignore[arg-type]
        return handler(create_model(cls.__name__, **keys).__pydantic_core_schema__)

    def __getattr__(self, key: str) -> Any:
        if key in decision_types.known:
            return (self.model_extra or {}).get(key)
        return super().__getattr__(key)  # type: ignore[misc]

    def build(self) -> list[Decision]:
        """The decisions that are asked for, not yet calibrated."""
        return [decision_type(key)(**dict(settings)) for key, settings in self]

    @property
    def needs(self) -> list[str]:
        """The columns that the decisions read."""
        return list(dict.fromkeys(name for decision in self.build() for name in decision.needs()))

    def faults(self, scale: list[str | int | float]) -> Iterator[str]:
        """The ways in which the decisions do not suit the scale."""
        for decision in self.build():
            try:
                decision.check(resolve_scale(scale))
            except MolError as error:
                yield f"decide.{decision.key}: {str(error).removesuffix('.')}"


def _settings(key: str, given: object) -> DecisionSpec:
    """Check one decision's settings. A fault is raised with its place, which leads to its line."""
    try:
        kind = decision_type(key)
        settings = _fields_of(kind, key, given)
        kind(**settings)  # it may refuse the values
    except MolError as error:
        raise _fault_at((key,), error) from None
    return DecisionSpec(**settings)


def _fields_of(kind: type[Decision], key: str, given: object) -> dict[str, object]:
    section = _section_of(kind)  # type: ignore[arg-type]  # mypy takes the class for unhashable
    known = list(section.model_fields)
    if isinstance(given, list) and kind.shorthand:
        given = {kind.shorthand: given}
    if not isinstance(given, dict | Section):
        raise MolError(f"must hold keys and values. Its keys are {', '.join(known) or 'none'}")
    for name in given if isinstance(given, dict) else ():
        if name not in known:
            hint = did_you_mean(name, known) or f" The keys here are {', '.join(known)}"
            raise _fault_at((key, name), MolError(f"unknown key.{hint}"))
    try:
        return dict(section.model_validate(given))
    except ValidationError as error:
        faults: list[Any] = [fault | {"loc": (key, *fault["loc"])} for fault in error.errors()]
        raise ValidationError.from_exception_data("decide", faults) from None


def _fault_at(place: tuple[str, ...], error: MolError) -> ValidationError:
    fault = InitErrorDetails(type="value_error", loc=place, input=None, ctx={"error": error})
    return ValidationError.from_exception_data("decide", [fault])


@cache
def _section_of(kind: type) -> type[Section]:
    """A section with a key for each field of a decision's dataclass."""
    hints = get_type_hints(kind)
    keys: dict[str, Any] = {}
    for key in dataclasses.fields(kind):
        if key.init:
            required = key.default is dataclasses.MISSING
            keys[key.name] = (hints[key.name], ... if required else key.default)
    return create_model(f"{kind.__name__}Spec", __base__=Section, **keys)
