"""Renders the wording of the `scenes` mode."""

import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files
from itertools import accumulate

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import SandboxedEnvironment

LONGEST_NAME = 40


@cache
def todays_wording() -> dict[str, str]:
    """Read this release's templates."""
    return tomllib.loads((files(__package__) / "wording.toml").read_text("utf-8"))


def render(wording: Mapping[str, str], key: str, **values: object) -> str:
    """Fill in one template. The values stay text, whatever braces they hold."""
    return _compiled(wording[key]).render(values).strip()


def clip(text: str, tokens: int) -> str:
    """Shorten a text to about this many tokens: three ASCII characters each, one other letter, or half a CJK one.

    A text that is no longer than a name may be stays whole.
    """
    costs = accumulate(max(1, 3 * (len(character.encode()) - 1)) for character in text)
    kept = len(text) if len(text) <= LONGEST_NAME else sum(cost <= 3 * tokens for cost in costs)
    return text if kept == len(text) else (text[:kept].rpartition(" ")[0] or text[:kept]) + "…"


@lru_cache(256)
def _compiled(source: str) -> Template:
    environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
    environment.filters["clip"] = clip
    return environment.from_string(source)
