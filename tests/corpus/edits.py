"""Edited copies of a world, for tests and for `measure`. Each takes a draft's JSON, and gives a changed copy."""

import copy
import json
import re

from narrative_assets.duplicates.minhash import signature
from narrative_assets.duplicates.structure import structure_features
from narrative_assets.duplicates.text import nameless_passages, text_features
from narrative_assets.generation import procedural
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.reading import load
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.schema import draft_json


def drafts(count, settings=None, seed=0):
    space = ConfigSpace(settings or SpaceSettings())
    for number in range(count):
        yield json.loads(draft_json(procedural.write_draft(space.config(seed, number), seed, space.catalogue)))


def signatures(draft):
    world = load(json.dumps(draft).encode())
    return signature(text_features(nameless_passages(world))), signature(structure_features(world))


def choices(draft):
    return [choice for scene in draft["scenes"] for choice in scene.get("choices", [])]


def outcomes(draft):
    return [outcome for choice in choices(draft) for outcome in choice["outcomes"]]


def texts(draft):
    return [*draft["scenes"], *choices(draft), *outcomes(draft)]


def renamed(draft, rng):
    """Other names for the cast, and other ids for characters and axes. The scenes after the first are shuffled."""
    names = [*draft["axes"], *(member[key] for member in draft["cast"][1:] for key in ("id", "name"))]
    pattern = r"\b(" + "|".join(map(re.escape, names)) + r")\b"
    draft = json.loads(re.sub(pattern, r"\1ix", json.dumps(draft, ensure_ascii=False)))
    first, *rest = draft["scenes"]
    draft["scenes"] = [first, *rng.sample(rest, len(rest))]
    return draft


def reworded(draft, rng, share):
    draft = copy.deepcopy(draft)
    for part in texts(draft):
        part["text"] = _replaced(part["text"], rng, share)
    return draft


def rewritten(draft, rng, share):
    """That share of the passages get new text."""
    draft = copy.deepcopy(draft)
    for part in rng.sample(texts(draft), round(share * len(texts(draft)))):
        part["text"] = _replaced(part["text"], rng, 1)
    return draft


def retuned(draft, rng):
    """Every effect gets another size."""
    draft = copy.deepcopy(draft)
    for outcome in outcomes(draft):
        size = f"0.{rng.randint(11, 39)}"
        outcome["effects"] = [re.sub(r"(?<= [+-])[\d.]+$", size, effect) for effect in outcome.get("effects", [])]
    return draft


def rescripted(draft, rng, share):
    """That share of the outcomes gain an effect."""
    draft = copy.deepcopy(draft)
    for outcome in rng.sample(outcomes(draft), max(1, round(share * len(outcomes(draft))))):
        outcome["effects"] = [*outcome.get("effects", []), f"{draft['cast'][0]['id']}.{draft['axes'][0]} +0.05"]
    return draft


def relinked(draft, rng, share):
    """That share of the outcomes lead to a scene drawn at random."""
    draft = copy.deepcopy(draft)
    for outcome in rng.sample(outcomes(draft), max(1, round(share * len(outcomes(draft))))):
        outcome["next"] = rng.choice(draft["scenes"])["id"]
    return draft


def pruned(draft, rng):
    """One choice is gone."""
    draft = copy.deepcopy(draft)
    scene = rng.choice([scene for scene in draft["scenes"] if len(scene.get("choices", [])) > 1])
    del scene["choices"][-1]
    return draft


def _replaced(text, rng, share):
    """That share of the words are replaced. Tags such as `{if …}` are mechanics, and stay."""

    def other(found):
        return _word(rng) if not found[0].startswith("{") and rng.random() < share else found[0]

    return re.sub(r"\{[^{}]*\}|[^\s{}]+", other, text)


def _word(rng):
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=6))
