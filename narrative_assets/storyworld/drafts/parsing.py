"""From parsed JSON to a draft, with every fault of its shape and of its expressions found in one pass."""

from typing import Any

import msgspec
from msgspec import inspect

from narrative_assets.storyworld.diagnostics import ROOT, Findings, StoryworldError, quoted
from narrative_assets.storyworld.drafts.compiler import MOST_FAULTS, find_faults
from narrative_assets.storyworld.drafts.schema import Draft, draft_schema

_DECLARATIONS = ("cast", "axes", "acts", "scenes")


def parse_draft(document: Any) -> Draft:
    """Check parsed JSON against the draft schema. A null is taken as a key that was left out."""
    try:
        return msgspec.convert(document, Draft)
    except msgspec.ValidationError:
        return _with_care(_without_nulls(document, 8))


def _with_care(document: Any) -> Draft:
    try:
        return msgspec.convert(document, Draft)
    except msgspec.ValidationError as first:
        # msgspec is fast but stops at one fault; a model that mends its draft needs them all.
        from jsonschema import Draft202012Validator

        findings = Findings(MOST_FAULTS)
        for error in Draft202012Validator(draft_schema()).iter_errors(document):
            message = error.message.replace(repr(error.instance), quoted(error.instance))
            if error.validator == "pattern":
                message = f"{quoted(error.instance)} is not a name: a letter, then letters, digits or underscores"
            findings.add("draft-schema", tuple(error.absolute_path), message[:200])
        if not findings.count("error"):
            findings.add("draft-schema", ROOT, str(first))
        if isinstance(document, dict) and all(isinstance(document.get(key), list) for key in _DECLARATIONS):
            salvaged = _salvaged(inspect.type_info(Draft), document)
            if salvaged.cast and salvaged.scenes:
                find_faults(salvaged, findings)
        # A part of the wrong type was left empty, and its being empty is no second fault.
        found = findings.diagnostics()
        misshapen = {path for each in found if each.code == "draft-schema" for path in each.paths}
        kept = (each for each in found if each.code == "draft-schema" or not misshapen.issuperset(each.paths))
        raise StoryworldError(kept) from None


def _without_nulls(value: Any, depth: int) -> Any:
    if depth and isinstance(value, dict):
        return {key: _without_nulls(each, depth - 1) for key, each in value.items() if each is not None}
    return [_without_nulls(each, depth - 1) for each in value] if depth and isinstance(value, list) else value


def _salvaged(kind: inspect.Type, value: Any) -> Any:
    """Keep whatever has the right type, in its place, and leave the rest empty."""
    if isinstance(kind, inspect.StructType):
        given = value if isinstance(value, dict) else {}
        return kind.cls(*(_salvaged(each.type, given.get(each.name)) for each in kind.fields))
    if isinstance(kind, inspect.VarTupleType):
        return tuple(_salvaged(kind.item_type, each) for each in value) if isinstance(value, list) else ()
    return value if isinstance(value, str) else ""
