"""Chooses a story's premise, secret and people, and says what its axes mean."""

import re
from random import Random

from narrative_assets.generation.catalogues import Catalogue, Setting
from narrative_assets.generation.configs import Config
from narrative_assets.generation.procedural.library import library
from narrative_assets.generation.procedural.plan import Company, Person, Trait

_PARTS = ("rival", "friend", "elder", "newcomer")
_CONDUCTS = ("kindness", "candour", "nerve", "trust", "patience", "duty")


def gather(config: Config, catalogue: Catalogue, rng: Random) -> Company:
    """Choose a story's setting, premise, secret, cast and traits."""
    # A config that was written by hand may name a setting or an axis outside the catalogue: it is a plain entry.
    setting = next((entry for entry in catalogue.settings if entry.name == config.setting), Setting(config.setting))
    premise = rng.choice(library().premises)
    parts = ["suspect", *rng.sample(_PARTS, len(_PARTS)), *["anyone"] * (config.characters - 2 - len(_PARTS))]
    # After the cast comes a neighbour, for the scenes that anyone could play.
    parts.insert(config.characters - 1, "anyone")
    spare = [role for role in library().lines["spare_roles"] if role not in setting.roles]
    roles = [*rng.sample(setting.roles[1:], len(setting.roles) - 1), *rng.sample(spare, len(spare))]
    people = []
    initials = ""
    for n, (part, role) in enumerate(zip(parts, roles, strict=False)):
        pronoun = rng.choice(("she", "he"))
        if n < config.characters - 1:
            name = rng.choice([name for name in library().names[pronoun] if name[0] not in initials])
            initials += name[0]
            people.append(Person(name.lower(), name, pronoun, role, part))
        else:
            people.append(Person("", f"the {role}", pronoun, role, part))
    return Company(
        setting=setting,
        premise=premise,
        secret=rng.choice(premise.secrets),
        cast=tuple(person for person in people if person.id),
        walk_ons=tuple(person for person in people if not person.id),
        traits=_traits(config.axes, catalogue),
    )


def _traits(axes: tuple[str, ...], catalogue: Catalogue) -> tuple[Trait, ...]:
    known = {axis.id: axis.conduct for axis in catalogue.axes if axis.id in axes and axis.conduct}
    free = sorted(_CONDUCTS, key=lambda conduct: conduct in known.values())
    traits = []
    for axis in axes:
        low, _, high = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", axis).lower().partition("_")
        if axis in known:
            traits.append(Trait(axis, known[axis], low, high))
        else:
            # These poles may be nouns, and nothing says what moves them, so they take a conduct that is not in use.
            traits.append(Trait(axis, free[0], f"closer to {low} than to {high}", f"closer to {high} than to {low}"))
            free.append(free.pop(0))
    return tuple(traits)
