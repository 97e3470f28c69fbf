"""The keys that say how a model is tested, and when it is replaced."""

import re
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from molcore_schemas._fields import Name, Section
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


class RetrainSpec(Section):
    margin: Annotated[float, Field(ge=0)] = 0.03
    under_grading_margin: Annotated[float, Field(ge=0, le=1)] = 0.03
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.9
