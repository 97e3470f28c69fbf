"""Another method, base or loss than the spec's, as the command line may ask for."""

from molcore_flows._fitting.bases import base_kind
from molcore_plugins import load_registry
from molcore_schemas import Spec


def with_model(spec: Spec, method: str | None, base: str | None, loss: str | None) -> Spec:
    """Another base, or a method that takes another kind, drops the spec's base and params."""
    chosen = {key: value for key, value in (("method", method), ("loss", loss)) if value}
    registry, views = load_registry(), spec.views
    families = {base_kind(name, registry) or name for name in (method, spec.model.method) if name}
    if base is None and len(families) == 1:
        return spec.replace(model=spec.model.replace(**chosen))
    views = {name: view.replace(base=None) for name, view in views.items()}
    kept = spec.model.model_dump(include={"method", "loss", "tune", "sample"})
    return spec.replace(model=kept | chosen | {"base": base}, views=views)
