"""The keys that say how a model is tested, what it decides, and when it is replaced."""

import dataclasses
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_type_hints

import numpy as np
from pydantic import ConfigDict, Field, create_model, field_validator, model_validator

from molcore import MolError
from molcore.internal import DECISIONS, check_decision, resolve_scale
from molcore_schemas._spec.fields import Name, Section
from molcore_schemas._text import NUMBER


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


class _DecisionSpec(Section):
    """The settings of one decision. Its keys are the fields of the decision's own class."""

    kind: ClassVar[Any]

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        is_matrix = isinstance(value, list) and "matrix" in cls.model_fields
        return {"matrix": value} if is_matrix else value

    @model_validator(mode="after")
    def _sound(self) -> Self:
        self.build()
        return self

    def build(self) -> Any:
        return self.kind(**dict(self))


def _section(kind: Any) -> Any:
    types = get_type_hints(kind)
    keys: dict[str, Any] = {
        key.name: (types[key.name], ... if key.default is dataclasses.MISSING else key.default)
        for key in dataclasses.fields(kind)
        if key.init
    }
    section = create_model(f"{kind.__name__}Spec", __base__=_DecisionSpec, **keys)
    section.kind = kind
    globals()[section.__name__] = section  # pickle finds a class by its name
    return section


class _Decisions(Section):
    def build(self) -> list[Any]:
        """The decisions that are asked for, not yet calibrated."""
        return [section.build() for _, section in self if section is not None]

    def faults(self, scale: list[Any]) -> Iterator[str]:
        """The ways in which they do not suit the scale."""
        for decision in self.build():
            try:
                check_decision(decision, resolve_scale(scale))
            except MolError as error:
                yield f"decide.{decision.key}: {str(error).removesuffix('.')}"


if TYPE_CHECKING:
    DecideSpec = _Decisions
else:
    _KEYS = {kind.key: (_section(kind) | None, None) for kind in DECISIONS}
    DecideSpec = create_model("DecideSpec", __base__=_Decisions, **_KEYS)


class RetrainSpec(Section):
    margin: Annotated[float, Field(ge=0)] = 0.03
    under_grading_margin: Annotated[float, Field(ge=0, le=1)] = 0.03
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.9
