"""Findings about a storyworld, gathered as a compiler gathers them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.codes import CODES, SEVERITIES, Severity

# A parent and the keys below it. Readers make one for every node, so it becomes a string only when it is reported.
Location: TypeAlias = tuple["Location | str | int", ...]
ROOT: Location = ()

_GROUPS_PER_CODE = 20
_PATHS_PER_GROUP = 10
_SHOWN_PER_CODE = 3
_MORE = "more of the same kind"


@dataclass(frozen=True)
class Diagnostic:
    """One finding, or `count` alike. `path` is the first one's JSON path, and `paths` holds the first ten."""

    severity: Severity
    code: str
    path: str
    message: str
    fix: str
    count: int
    paths: tuple[str, ...]

    def __str__(self) -> str:
        repeats = f" ({self.count} times)" if self.count > 1 else ""
        return f"{self.severity}[{self.code}] {self.path}: {self.message}{repeats}. {self.fix}".rstrip()


class StoryworldError(NarrativeError):
    """The input cannot be read as a storyworld. `diagnostics` says why."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        errors = [found for found in self.diagnostics if found.severity == "error"]
        more = f" ({len(errors) - 1} more: see `narrative check`)" if len(errors) > 1 else ""
        return f"{errors[0]}{more}"


def keys_of(location: Location) -> list[str | int]:
    """List the keys that lead from the root to a location."""
    return [key for part in location for key in (keys_of(part) if isinstance(part, tuple) else (part,))]


def json_path(location: Location) -> str:
    """Format a location as a JSON path, such as `$.encounters[0].id`."""
    return "$" + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys_of(location))


def quoted(value: object) -> str:
    """Quote a value from the file for a message, short and on one line."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


class Findings:
    """Collects diagnostics, and groups those with the same code and message.

    `detail` is given a finding's code and location, and what it returns is added to the message.
    """

    def __init__(
        self, groups_per_code: int = _GROUPS_PER_CODE, detail: Callable[[str, Location], str] | None = None
    ) -> None:
        self._groups_per_code, self._detail = groups_per_code, detail
        self._places: dict[tuple[str, str], list[Location]] = {}
        self._groups: Counter[str] = Counter()

    def add(self, code: str, location: Location, message: str) -> None:
        """Record a finding at a location."""
        if self._detail and self._groups[code] < self._groups_per_code:
            message += self._detail(code, location)
        if (code, message) not in self._places:
            if self._groups[code] >= self._groups_per_code:
                message = _MORE
            self._groups[code] += 1
        self._places.setdefault((code, message), []).append(location)

    def count(self, severity: Severity) -> int:
        """Count the findings of a severity."""
        return sum(len(places) for (code, _), places in self._places.items() if CODES[code][0] == severity)

    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Return one diagnostic for each group of findings, the most severe first."""
        found = []
        for (code, message), places in self._places.items():
            severity, fix = CODES[code]
            paths = tuple(map(json_path, places[:_PATHS_PER_GROUP]))
            found.append(Diagnostic(severity, code, paths[0], message, fix, len(places), paths))
        return by_severity(found)


def by_severity(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Sort diagnostics, the most severe first."""
    return tuple(sorted(diagnostics, key=lambda found: SEVERITIES.index(found.severity)))


def folded(diagnostics: Iterable[Diagnostic], shown: int = _SHOWN_PER_CODE) -> tuple[Diagnostic, ...]:
    """Put diagnostics in order for a reader: the errors first, and those of one code together.

    Those with the same message become one. Past the first `shown` warnings or repairs of a code, the rest become one
    that counts them. Errors with different messages all stay, since each has to be mended.
    """
    by_code: dict[str, dict[str, list[Diagnostic]]] = {}
    for found in by_severity(diagnostics):
        by_code.setdefault(found.code, {}).setdefault(found.message, []).append(found)
    result: list[Diagnostic] = []
    for messages in by_code.values():
        groups = [_merged(alike, message) for message, alike in messages.items()]
        if groups[0].severity != "error" and len(groups) > shown + 1:
            groups[shown:] = [_merged(groups[shown:], _MORE)]
        result += groups
    return tuple(result)


def _merged(group: list[Diagnostic], message: str) -> Diagnostic:
    paths = tuple(path for found in group for path in found.paths)[:_PATHS_PER_GROUP]
    return replace(group[0], message=message, count=sum(found.count for found in group), paths=paths)


def refusal(code: str, message: str, location: Location = ROOT) -> StoryworldError:
    """Make the error for a fault after which nothing more can be read."""
    findings = Findings()
    findings.add(code, location, message)
    return StoryworldError(findings.diagnostics())
