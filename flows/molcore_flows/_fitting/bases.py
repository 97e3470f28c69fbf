"""Which plugins a method takes as its base."""

from molcore import MolError
from molcore_plugins import Registry
from molcore_plugins.internal import Entry


def base_kind(method: str, registry: Registry) -> str | None:
    """What the method takes as a base: "base", "scorer", or None."""
    if (default := registry.get("method", method).base) is None:
        return None
    return "scorer" if "scorer" in _kinds_named(default, registry) else "base"


def base_entry(method: str, name: str | None, registry: Registry) -> Entry:
    """The base of that name, or the method's default one."""
    kind, name = base_kind(method, registry) or "", name or registry.get("method", method).base
    if (kinds := _kinds_named(name, registry)) and kind not in kinds:
        methods = (entry.name for entry in registry.entries if entry.kind == "method")
        suited = " or ".join([repr(m) for m in methods if base_kind(m, registry) in kinds][:2])
        raise MolError(f"The base {name!r} is for the method {suited}, not for {method!r}.")
    return registry.entry(kind, name)


def _kinds_named(name: str, registry: Registry) -> set[str]:
    return {entry.kind for entry in registry.entries if entry.name == name} & {"base", "scorer"}
