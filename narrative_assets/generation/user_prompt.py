"""The user's say in a system prompt: a Jinja template, further instructions and a language."""

from collections.abc import Iterable, Iterator
from inspect import isroutine
from pathlib import Path
from random import Random

import msgspec
from jinja2 import DictLoader, StrictUndefined, TemplateNotFound, TemplateSyntaxError, meta, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config
from narrative_assets.settings import WriterSettings
from narrative_assets.storyworld.diagnostics import StoryworldError
from narrative_assets.storyworld.text_files import decode_text, read_file, shown_path

_LANGUAGE = (
    "Write all that the player reads in {0}: titles, scenes, choices and outcomes. "
    "Keys, axes and the words of conditions and effects stay as they are given."
)
# Where a render keeps its random numbers. No variable can have this name.
_DICE = "the dice"


class UserPrompt:
    """Raises NarrativeError if the template cannot be read or parsed. `base` is the folder that its path starts in."""

    def __init__(self, settings: WriterSettings, base: Path) -> None:
        self.language, self._instructions = settings.language.strip(), settings.instructions.strip()
        self._path = base / Path(settings.prompt).expanduser()
        self._source = _read(self._path) if settings.prompt else ""
        # `{% include "format" %}` is the same as `{{ format }}`. Other files would escape the fingerprint.
        loader = DictLoader({"format": "{{ format }}"})
        environment = SandboxedEnvironment(undefined=StrictUndefined, loader=loader, finalize=_printable)
        # A config's prompt must be the same in every run, or its replies are bought again.
        environment.filters["random"] = _drawn
        del environment.globals["lipsum"]
        try:
            self._template = environment.from_string(self._source)
        except TemplateSyntaxError as error:
            hint = "Text with braces of its own goes between {% raw %} and {% endraw %}."
            raise self._fault(f"line {error.lineno}: {str(error.message).rstrip('.')}. {hint}") from None
        tree = environment.parse(self._source)
        # Jinja counts a variable that is set inside an `if` as undeclared.
        assigned = {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}
        self._used = meta.find_undeclared_variables(tree) - assigned

    @property
    def parts(self) -> list[str]:
        """What a recipe must cover. It is empty if the user has set nothing."""
        parts = [self._source, self._instructions, self.language and _LANGUAGE.format(self.language)]
        return parts if any(parts) else []

    def system(self, config: Config, ours: str, description: str) -> str:
        """Give the system prompt for a config: the template or `ours`, then the instructions, then the language.

        The template has the `description` of the answer's format as `format`.
        """
        text = self._render(config, description) if self._source else ours
        return "\n\n".join(filter(None, [text, *self.parts[1:]]))

    def _render(self, config: Config, description: str) -> str:
        own = msgspec.structs.asdict(config) | config.fields
        values = own | {"config": own, "format": description, "language": self.language}
        if unknown := self._used - values.keys():
            raise self._fault(f"there is no variable {min(unknown)!r}. It can use {', '.join(values)}.")
        try:
            text = self._template.render(values | {_DICE: Random(repr(config))}).strip()
        except TemplateNotFound as error:
            raise self._fault(f'it can include only "format", not {error.name!r}.') from None
        except Exception as error:  # noqa: BLE001 - a filter that gets the wrong kind of value may raise anything
            raise self._fault(f"for config {config.config_id}, {str(error).rstrip('.')}.") from None
        if not text:
            raise self._fault(f"for config {config.config_id}, it gives no text.")
        return text

    def _fault(self, reason: str) -> NarrativeError:
        return NarrativeError(f"The prompt {shown_path(self._path)} cannot be used: {reason}")


@pass_context
def _drawn(context: Context, values: Iterable[object]) -> object:
    return context[_DICE].choice(list(values))


def _printable(value: object) -> object:
    """Reject what Python would print with its address in memory."""
    if isroutine(value):
        raise TypeError(f'`{value.__name__}` is a function; add (), or for a field write ["{value.__name__}"]')
    if isinstance(value, Iterator):
        raise TypeError('a filter gives items and no text; add `| join(", ")`')
    return value


def _read(path: Path) -> str:
    """The way in which an editor has saved the file makes no new recipe."""
    try:
        source = "\n".join(decode_text(read_file(path)).splitlines()).strip()
    except StoryworldError as error:
        raise NarrativeError(f"Cannot read the prompt {shown_path(path)}: {error.diagnostics[0].message}.") from None
    if not source:
        raise NarrativeError(f"The prompt {shown_path(path)} is empty.")
    return source
