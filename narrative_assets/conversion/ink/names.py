"""Names a world's parts in ink, where knots, labels, variables and functions share one namespace."""

import re
import unicodedata
from collections.abc import Iterable

from narrative_assets.conversion.declarations import unused_name
from narrative_assets.conversion.ink.functions import FUNCTIONS
from narrative_assets.storyworld.model import Option, World, is_fact
from narrative_assets.storyworld.scripts import Cell, plain_text

# Names are in lower case, so ink's upper-case words need no place here.
_KEYWORDS = "true false not and or mod has hasnt return else temp ref function once cycle shuffle stopping"
_OURS = "select exhausted stuck best_scene best_reaction best_score"
# The letters that ink takes in a name besides a to z: Greek, Cyrillic, Armenian, Hebrew, Arabic, Chinese and Hangul.
_LETTERS = "\u03ac-\u03ce\u0430-\u045f\u0561-\u0586\u05d0-\u05ea\u0621-\u064a\u4e00-\u9fff\uac00-\ud7a3"
_FOREIGN = re.compile(f"[^\x00-\x7f{_LETTERS}]")
_WORD = re.compile(f"[a-z0-9{_LETTERS}]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_FILLERS = frozenset({"page", "enc", "encounter", "scene", "char", "character", "spool", "prop", "property"})
_MOST_WORDS, _LABEL_WORDS = 8, 4


def words_of(text: str) -> list[str]:
    """Split a text into words that can stand in an ink name."""
    lower = _HUMP.sub(" ", text).lower().replace("'", "").replace("’", "")
    plain = _FOREIGN.sub(lambda found: _unaccented(found[0]), lower)
    return _WORD.findall(plain)[:_MOST_WORDS]


def _unaccented(letter: str) -> str:
    return "".join(part for part in unicodedata.normalize("NFKD", letter) if not unicodedata.combining(part))


def _telling(identifier: str, name: str) -> list[str]:
    """The id's words, or the name's if the id is only a serial number or a hash, as the editor's ids are."""
    words = words_of(identifier)
    if any(re.fullmatch(r"\D{2,}\d*", word) and word not in _FILLERS for word in words):
        return words[1:] if words[0] in _FILLERS and not words[1][0].isdigit() else words
    return words_of(name) or words


class Names:
    """Gives each part of a world one name of its own. `cells`, `spools` and `flags` hold those asked for so far."""

    def __init__(self, world: World) -> None:
        self._taken = {*_KEYWORDS.split(), *_OURS.split(), *FUNCTIONS}
        self._cast = {each.id: each.name for each in world.characters}
        self._properties = {each.id: each.name for each in world.properties}
        self._spool_names = {each.id: each.name for each in world.spools}
        self._labels: dict[str, str] = {}
        self.knots = {each.id: self._claim(_telling(each.id, each.title), "scene") for each in world.encounters}
        self.cells: dict[Cell, str] = {}
        self.spools: dict[str, str] = {}
        self.flags: dict[str, str] = {}

    def cell(self, cell: Cell) -> str:
        """Name the variable that holds a value: whose it is, the property, and whom it is about."""
        if cell not in self.cells:
            holder, name, *about = cell
            people = [_telling(each, self._cast.get(each, "")) for each in (holder, *about)]
            if is_fact(name) and holder == next(iter(self._cast), None):
                people[0] = []
            parts = [people[0], _telling(name, self._properties.get(name, "")), *people[1:]]
            self.cells[cell] = self._claim((word for part in parts for word in part), "value")
        return self.cells[cell]

    def spool(self, spool: str) -> str:
        """Name the variable that says whether a spool is active."""
        if spool not in self.spools:
            words = _telling(spool, self._spool_names.get(spool, "")) or ["spool"]
            self.spools[spool] = self._claim([*words, "active"], "spool")
        return self.spools[spool]

    def label(self, option: Option) -> str:
        """Name a choice after its first words."""
        if option.id not in self._labels:
            self._labels[option.id] = self._claim(words_of(plain_text(option.text))[:_LABEL_WORDS], "choice")
        return self._labels[option.id]

    def flag(self, option: Option, reaction: str) -> str:
        """Name the variable that says whether one of an option's reactions has occurred."""
        if reaction not in self.flags:
            number = [each.id for each in option.reactions].index(reaction) + 1
            self.flags[reaction] = self._claim([self.label(option), "reaction", str(number)], "reaction")
        return self.flags[reaction]

    def _claim(self, words: Iterable[str], kind: str) -> str:
        wanted = "_".join(words)
        if not wanted or wanted[0].isdigit() or re.fullmatch(r"mean\d+", wanted):
            wanted = f"{kind}_{wanted}".rstrip("_")
        name = unused_name(wanted, self._taken)
        self._taken.add(name)
        return name
