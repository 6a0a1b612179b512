"""Ways to spoil a good world, for measuring the judge. Each gives a world and the brief to judge it against."""

import re
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, cycle, groupby
from pathlib import Path
from random import Random

from msgspec.structs import replace

import narrative_assets as na
from narrative_assets.generation.catalogues import default_catalogue
from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetSpool, scene_of
from narrative_assets.storyworld.scripts import ZERO, Text, plain_text

SCENE, OPTION, REACTION = KINDS = ("scene", "option", "reaction")
REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared"
PYTHON_LICENCE = Path(sysconfig.get_path("stdlib")) / "LICENSE.txt"


@dataclass(frozen=True)
class Case:
    """A sound world, and what there is to spoil it with."""

    world: na.World
    brief: na.Brief
    others: Sequence["Case"]
    rng: Random


def retold(world: na.World, tell: Callable[[str, tuple, str], str]) -> na.World:
    """`tell(kind, place, text)` gives each passage anew. Variants of one scene have one place."""

    def text(kind, place, element):
        return Text(tell(kind, place, plain_text(element.text)))

    def option(old, place):
        reactions = tuple(replace(each, text=text(REACTION, (*place, n), each)) for n, each in enumerate(old.reactions))
        return replace(old, text=text(OPTION, place, old), reactions=reactions)

    def encounter(old, place):
        options = tuple(option(each, (*place, n)) for n, each in enumerate(old.options))
        return replace(old, text=text(SCENE, place, old), options=options)

    return replace(world, encounters=tuple(encounter(each, (scene_of(each.id),)) for each in world.encounters))


def passages(world: na.World, kind: str) -> dict[tuple, list[str]]:
    """By place: the text of each variant."""
    found: dict[tuple, list[str]] = defaultdict(list)

    def note(own, place, text):
        if own == kind:
            found[place].append(text)
        return text

    retold(world, note)
    return dict(found)


def _moved(case: Case, texts: dict[tuple, list[str]]):
    variants = {place: cycle(some) for place, some in texts.items()}
    return retold(case.world, lambda kind, place, text: next(variants[place]) if place in texts else text), case.brief


def shuffled(*kinds: str):
    def spoil(case: Case):
        moved = {}
        for kind in kinds:
            found = passages(case.world, kind)
            moved |= dict(zip(found, case.rng.sample(list(found.values()), len(found)), strict=True))
        return _moved(case, moved)

    return spoil


def swapped_within_scenes(case: Case):
    """The reaction texts of each scene move up by one option."""
    found, moved = passages(case.world, REACTION), {}
    for _, group in groupby(found, key=lambda place: place[0]):
        places = list(group)
        step = sum(place[1] == 0 for place in places)
        moved |= {place: found[other] for place, other in zip(places, places[step:] + places[:step], strict=True)}
    return _moved(case, moved)


def effects_moved(case: Case):
    """All but the first of the cast change names in a ring, so each effect and condition concerns somebody else."""
    first, *others = case.world.characters
    ring = zip(others, others[1:] + others[:1], strict=True)
    cast = (first, *(replace(one, name=other.name, pronoun=other.pronoun) for one, other in ring))
    return replace(case.world, characters=cast), case.brief


def poured(source: Callable[[Case], Callable[[str], str]], share: float = 1.0, names: bool = False):
    """Text from elsewhere in place of that share of the scenes, with the themes, and perhaps the cast, after each."""

    def spoil(case: Case):
        draw, made, scenes = source(case), {}, list(passages(case.world, SCENE))
        chosen = set(case.rng.sample(scenes, round(share * len(scenes))))

        def tell(kind, place, text):
            if place[:1] not in chosen:
                return text
            if place not in made:
                made[place] = draw(kind)
                if kind == SCENE:
                    cast = [each.name for each in case.world.characters if names]
                    made[place] += f" {', '.join([*case.brief.themes, *case.rng.sample(cast, len(cast))])}."
            return made[place]

        return retold(case.world, tell), case.brief

    return spoil


def from_other_worlds(case: Case):
    donors = case.rng.sample(case.others, min(8, len(case.others)))
    pools = {kind: [some[0] for each in donors for some in passages(each.world, kind).values()] for kind in KINDS}
    return lambda kind: case.rng.choice(pools[kind])


def from_text(path: Path):
    """Running text, cut into passages of the usual lengths in the order in which they are asked for."""
    tokens = path.read_text("utf-8").split()

    def source(case: Case):
        stream = (tokens[n % len(tokens)] for n in count(case.rng.randrange(len(tokens))))
        return lambda kind: " ".join(next(stream) for _ in range({SCENE: 45, OPTION: 9, REACTION: 18}[kind]))

    return source


def padded(case: Case):
    def tell(kind, place, text):
        filler = f"The record of {place[0]} is kept with care, and what is decided here will shape all that follows."
        return f"{text} {filler}" if kind == SCENE else text

    return retold(case.world, tell), case.brief


def corridor(case: Case):
    """In each scene but the last choice, every option does what the first does."""
    endings = {each.id for each in case.world.encounters if not each.options}

    def flat(old: Encounter) -> Encounter:
        if not old.options or any(r.consequence in endings for each in old.options for r in each.reactions):
            return old
        free = next((each for each in old.options if each.visibility is True), None)
        if free is None:
            return old
        model = free.reactions[-1]

        def alike(option: Option) -> Option:
            first = option.reactions[0]
            return replace(option, reactions=(Reaction(first.id, first.text, ZERO, model.consequence, model.effects),))

        return replace(old, options=tuple(alike(each) for each in old.options))

    return _mended(replace(case.world, encounters=tuple(map(flat, case.world.encounters))), case.world), case.brief


def _mended(world: na.World, original: na.World) -> na.World:
    """Put back, as reactions that never win, those that scripts may name."""
    lost = {option.id: option.reactions[1:] for option in original.options()}

    def whole(option: Option) -> Option:
        spare = (replace(each, desirability=replace(ZERO, written=-0.5)) for each in lost[option.id])
        return option if len(option.reactions) > 1 else replace(option, reactions=(*option.reactions, *spare))

    return replace(world, encounters=tuple(replace(e, options=tuple(map(whole, e.options))) for e in world.encounters))


def no_endings(case: Case):
    """All endings but the rarest lead on to nothing."""
    outcomes = [each.encounter for each in na.rehearse(case.world, 200).outcomes if each.kind == "ending"]

    def open_ended(old: Encounter) -> Encounter:
        if old.options or old.id in outcomes[1:][-1:]:
            return old
        closing = tuple(SetSpool(each.id, False) for each in case.world.spools)
        leave = Reaction(f"{old.id}_r", Text("The days go by."), ZERO, None, closing)
        return replace(old, options=(Option(f"{old.id}_o", Text("Go on."), True, True, (leave,)),))

    return replace(case.world, encounters=tuple(map(open_ended, case.world.encounters))), case.brief


def letters(case: Case):
    pairs = iter(f"{chr(97 + n % 26)}{chr(97 + (n + n // 26) % 26)}" for n in range(10**6))
    return retold(case.world, lambda kind, place, text: " ".join(next(pairs) for _ in range(4))), case.brief


def word_salad(case: Case):
    return retold(case.world, lambda kind, place, text: " ".join(_mixed(case, text))), case.brief


def _mixed(case: Case, text: str) -> list[str]:
    tokens = text.split() if " " in text else list(text)
    return case.rng.sample(tokens, len(tokens))


def sentences_shuffled(case: Case):
    pool = [s for some in passages(case.world, SCENE).values() for s in re.findall(r"[^.!?。]+[.!?。]*", some[0])]
    case.rng.shuffle(pool)
    places = list(passages(case.world, SCENE))
    dealt = {place: " ".join(pool[n :: len(places)]) for n, place in enumerate(places)}
    return retold(case.world, lambda kind, place, text: dealt.get(place, text)), case.brief


def strangers(case: Case):
    """The cast is not the one that the text tells of."""
    names = iter(f"Xa{vowel}{end}" for end in ("vor", "lun", "mek", "dri") for vowel in "bdfgkpqrtwz")
    cast = tuple(replace(each, name=next(names)) for each in case.world.characters)
    return replace(case.world, characters=cast), case.brief


def another_request(case: Case):
    """The answer stays, and the request is another world's."""
    return case.world, case.rng.choice([other.brief for other in case.others if other.brief.axes])


def other_themes(case: Case):
    """Other themes and another setting are asked for, and every theme of the catalogue is listed in the opening."""
    catalogue, start = default_catalogue(), (scene_of(case.world.encounters[0].id),)
    themes = tuple(case.rng.sample([each for each in catalogue.themes if each not in case.brief.themes], 2))
    listed = f" {', '.join(catalogue.themes)}."
    world = retold(case.world, lambda kind, place, text: text + listed * (place == start))
    return world, replace(case.brief, themes=themes, setting=case.rng.choice(catalogue.settings).name)


def spoilers(shared: Path = SHARED) -> dict[str, Callable[[Case], tuple[na.World, na.Brief]]]:
    """Every kind of spoiling by its name. Shakespeare is among them if the folder has him."""
    licence, plays = from_text(PYTHON_LICENCE), shared / "text" / "tinyshakespeare.txt"
    return {
        "all passages shuffled": shuffled(*KINDS),
        "scenes shuffled": shuffled(SCENE),
        "options shuffled": shuffled(OPTION),
        "reactions shuffled": shuffled(REACTION),
        "reactions swapped within a scene": swapped_within_scenes,
        "sentences shuffled": sentences_shuffled,
        "words shuffled": word_salad,
        "text from other worlds": poured(from_other_worlds),
        "half from other worlds": poured(from_other_worlds, 0.5),
        "a licence poured in": poured(licence),
        **({"Shakespeare poured in": poured(from_text(plays))} if plays.exists() else {}),
        "other worlds, names appended": poured(from_other_worlds, names=True),
        "pairs of letters": letters,
        "padded with boilerplate": padded,
        "a corridor": corridor,
        "endings removed": no_endings,
        "a cast of strangers": strangers,
        "effects on other people": effects_moved,
        "another request": another_request,
        "other themes, all listed": other_themes,
    }
