"""Model-written drafts with their briefs, for the judge's tests to spoil."""

import json

import msgspec

import narrative_assets as na
from tests.stories import DATA

FOLDER = DATA / "drafts" / "development"
NAMES = sorted(path.name.removesuffix(".brief.json") for path in FOLDER.glob("*.brief.json"))


def draft(name="overdose"):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))


def brief(name="overdose", **changes):
    asked = msgspec.json.decode((FOLDER / f"{name}.brief.json").read_bytes(), type=na.Brief)
    return msgspec.structs.replace(asked, **changes)


def judged(document, asked=None, **rubric):
    return na.judge(json.dumps(document), asked or brief(), na.Rubric(**rubric))


def choices(document):
    return [choice for scene in document["scenes"] for choice in scene.get("choices", ())]


def outcomes(document):
    return [outcome for choice in choices(document) for outcome in choice["outcomes"]]


def rotated(elements, step=5):
    """Move each text some places on."""
    texts = [each["text"] for each in elements]
    for each, text in zip(elements, texts[step:] + texts[:step], strict=True):
        each["text"] = text
