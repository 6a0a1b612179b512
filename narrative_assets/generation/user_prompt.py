"""The user's say in a system prompt: a Jinja template, further instructions and a language."""

from pathlib import Path

import msgspec
from jinja2 import DictLoader, StrictUndefined, TemplateError, TemplateNotFound, TemplateSyntaxError, meta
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


class UserPrompt:
    """Raises NarrativeError if the template cannot be read or parsed. `base` is the folder that its path starts in."""

    def __init__(self, settings: WriterSettings, base: Path) -> None:
        self.language, self._instructions = settings.language.strip(), settings.instructions.strip()
        self._path = base / Path(settings.prompt).expanduser()
        self._source = _read(self._path) if settings.prompt else ""
        # `{% include "format" %}` is the same as `{{ format }}`. Other files would escape the fingerprint.
        environment = SandboxedEnvironment(undefined=StrictUndefined, loader=DictLoader({"format": "{{ format }}"}))
        try:
            self._template = environment.from_string(self._source)
        except TemplateSyntaxError as error:
            hint = "Text with braces of its own goes between {% raw %} and {% endraw %}."
            raise self._fault(f"line {error.lineno}: {str(error.message).rstrip('.')}. {hint}") from None
        self._used = meta.find_undeclared_variables(environment.parse(self._source))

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
            text = self._template.render(values).strip()
        except TemplateNotFound as error:
            raise self._fault(f'it can include only "format", not {error.name!r}.') from None
        except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
            raise self._fault(f"for config {config.config_id}, {str(error).rstrip('.')}.") from None
        if not text:
            raise self._fault(f"for config {config.config_id}, it gives no text.")
        return text

    def _fault(self, reason: str) -> NarrativeError:
        return NarrativeError(f"The prompt {shown_path(self._path)} cannot be used: {reason}")


def _read(path: Path) -> str:
    """The way in which an editor has saved the file makes no new recipe."""
    try:
        source = "\n".join(decode_text(read_file(path)).splitlines()).strip()
    except StoryworldError as error:
        raise NarrativeError(f"Cannot read the prompt {shown_path(path)}: {error.diagnostics[0].message}.") from None
    if not source:
        raise NarrativeError(f"The prompt {shown_path(path)} is empty.")
    return source
