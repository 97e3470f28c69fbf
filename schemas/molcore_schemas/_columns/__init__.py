# HANDOVER: this package goes once nobody imports it.
# ruff: noqa
# mypy: ignore-errors
from types import SimpleNamespace

from molcore.columns import ColumnReader, type_named


class reader_of:
    def __init__(self, kind):
        self.kind = type_named(kind)
        self.takes_lists = self.kind.takes_lists

    def __call__(self, column, keys=None, markers=(), format=None, convention=None):
        from molcore_schemas._checking.schemas import broken_rules

        if keys is None:
            return SimpleNamespace(content=self.kind.for_digest)
        translate = keys.translate if keys.map else None
        options = keys.options_for(self.kind)
        reader = ColumnReader(
            self.kind, column, options, markers, format, convention or {}, translate
        )
        rules = [
            SimpleNamespace(
                fault=rule.fault,
                holds=lambda v, rule=rule: all(f.rule != rule for f in broken_rules(reader, v)),
            )
            for rule in reader.rules
        ]
        return SimpleNamespace(read=reader.read, translated=reader.translated, rules=rules)
