"""The key `decide`. Its keys are the registered decisions, and theirs are each one's fields."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Any, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model, model_validator

from molcore import MolError
from molcore.decisions import DECISIONS, Decision, decision_type
from molcore.errors import did_you_mean
from molcore.internal import resolve_scale
from molcore_schemas._fields import Section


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
