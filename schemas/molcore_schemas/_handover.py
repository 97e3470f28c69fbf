# HANDOVER: the arguments from before `Trained`.
# ruff: noqa
# type: ignore
from molcore_schemas._checking import reader, requests
from molcore_schemas._dataset import Trained


def _of(given, more):
    trained = more.pop("trained", None)
    if isinstance(trained, Trained) or isinstance(given, Trained):
        return trained or given
    return Trained(given or more.pop("kinds", None) or {}, more.pop("conventions", None) or {}, trained)


def load_records(spec, given=None, **more):
    trained = _of(given, more)
    return reader.load_records(spec, trained, **more)


def load_for_prediction(spec, given=None, **more):
    trained = _of(given, more)
    return reader.load_for_prediction(spec, trained, **more)


def load_upcoming(spec, *given, **more):
    if given and not isinstance(given[0], Trained):
        more["on"], more["since"] = given
        given = ()
    trained = _of(given[0] if given else None, more)
    return reader.load_upcoming(spec, trained, **more)


class RequestReader(requests.RequestReader):
    def __init__(self, spec, kinds=None, conventions=None):
        super().__init__(spec if kinds is None else Trained(kinds, conventions or {}, spec))
