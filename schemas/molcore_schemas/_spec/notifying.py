"""The keys that say who is told of a nightly run."""

from molcore_schemas._spec.fields import Name, Section


class NotifySpec(Section):
    url_env: Name
