"""Writers, scores and gates that other packages offer through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal, TypeAlias

from narrative_assets.errors import NarrativeError

PluginKind: TypeAlias = Literal["writers", "scores", "gates"]


def installed(kind: PluginKind) -> dict[str, EntryPoint]:
    """List the entry points of one kind by name."""
    return {point.name: point for point in entry_points(group=f"narrative_assets.{kind}")}


@cache
def load_plugin(kind: PluginKind, name: str) -> tuple[Any, str]:
    """Import what an entry point names, and give it with the version of its package."""
    points = installed(kind)
    if name not in points:
        raise NarrativeError(
            f"No installed package has {name} in the entry point group narrative_assets.{kind}. "
            f"Installed: {', '.join(sorted(points)) or 'none'}."
        )
    point = points[name]
    try:
        return point.load(), point.dist.version if point.dist else ""
    except Exception as error:
        raise NarrativeError(f"Cannot load {name} from {point.value}: {error!r}.") from error
