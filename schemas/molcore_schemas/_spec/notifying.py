"""The keys that say who is told of a nightly run."""

import re
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, field_validator

from molcore_schemas._fields import Section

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
