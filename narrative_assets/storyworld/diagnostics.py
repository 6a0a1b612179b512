"""Findings about a storyworld, gathered as a compiler gathers them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.codes import CODES, SEVERITIES, Severity

# A parent and the keys below it. Readers make one for every node, so it becomes a string only when it is reported.
Location: TypeAlias = tuple["Location | str | int", ...]
ROOT: Location = ()

_GROUPS_PER_CODE = 20
_PATHS_PER_GROUP = 10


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
        return f"{self.severity}[{self.code}] {self.path}: {self.message}{repeats}. {self.fix}"


class StoryworldError(NarrativeError):
    """The input cannot be read as a storyworld. `diagnostics` says why."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        errors = [found for found in self.diagnostics if found.severity == "error"]
        more = f" ({len(errors) - 1} more: see `narrative check`)" if len(errors) > 1 else ""
        return f"{errors[0]}{more}"


def json_path(location: Location) -> str:
    """Format a location as a JSON path, such as `$.encounters[0].id`."""

    def tail(part: Location | str | int) -> str:
        if isinstance(part, tuple):
            return "".join(map(tail, part))
        return f"[{part}]" if isinstance(part, int) else f".{part}"

    return "$" + tail(location)


def quoted(value: object) -> str:
    """Quote a value from the file for a message, short and on one line."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


class Findings:
    """Collects diagnostics, and groups those with the same code and message."""

    def __init__(self, groups_per_code: int = _GROUPS_PER_CODE) -> None:
        self._groups_per_code = groups_per_code
        self._places: dict[tuple[str, str], list[Location]] = {}
        self._groups: Counter[str] = Counter()

    def add(self, code: str, location: Location, message: str) -> None:
        """Record a finding at a location."""
        if (code, message) not in self._places:
            if self._groups[code] >= self._groups_per_code:
                message = "more of the same kind"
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


def refusal(code: str, message: str, location: Location = ROOT) -> StoryworldError:
    """Make the error for a fault after which nothing more can be read."""
    findings = Findings()
    findings.add(code, location, message)
    return StoryworldError(findings.diagnostics())
