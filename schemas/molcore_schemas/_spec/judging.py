"""The keys that say how a model is tested, what it decides, and when it is replaced."""

from typing import Annotated

from pydantic import Field

from molcore_schemas._spec.fields import Name, Section


class SplitSpec(Section):
    column: Name


class DecideSpec(Section):
    pass


class RetrainSpec(Section):
    margin: Annotated[float, Field(ge=0)] = 0.03
    under_grading_margin: Annotated[float, Field(ge=0, le=1)] = 0.03
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.9
