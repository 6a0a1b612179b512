"""Every diagnostic code, with its severity and its remedy. Codes are stable: programs match on them."""

from typing import Literal, TypeAlias

# error: the world is rejected. warning: it plays, perhaps not as meant. repair: a dialect, read as it was meant.
Severity: TypeAlias = Literal["error", "warning", "repair"]

_ERRORS = {
    "too-large": "Split the file, or put one world on each line of a JSON Lines file.",
    "too-deep": "Flatten the nested scripts or values.",
    "unreadable": "Check that the file exists and that you may read it.",
    "not-text": "Save the file as UTF-8 JSON.",
    "no-json": "Give a JSON object.",
    "truncated-json": "Save the file again, or raise the writer's token limit.",
    "invalid-json": "Mend the JSON at that place.",
    "not-finite": "Write a finite number.",
    "several-worlds": "Give one world at a time; `narrative check` and `narrative import` take several.",
    "old-layout": "Open it in SweepWeave 0.1.9 and save it again.",
    "exported-page": "Give the JSON file that the page was exported from.",
    "not-a-storyworld": "Give a SweepWeave file with an `encounters` list in which some encounter has options.",
    "wrong-type": "Write the value in the shape that is named.",
    "missing-id": "Give the element an `id` string.",
    "duplicate-id": "Rename one of them. Option and reaction ids must be unique in the whole file.",
    "broken-link": 'Name an encounter that exists, or write "wild".',
    "unknown-reference": "Name an element that exists.",
    "no-reactions": "Give the option at least one reaction.",
    "unknown-operator": "Use one of the editor's operators or pointers.",
    "unknown-effect": 'Use "Bounded Number Effect" or "Spool Effect".',
    "operand-count": "Give the operator the number of operands that it takes.",
    "script-type": "Use a script of the expected type; a comparator turns a number into true or false.",
    "draft-schema": "Follow the draft schema (`narrative schema draft`).",
    "draft-expression": "Write it as the message shows, with ids that the draft declares.",
    "does-not-finish": "Give every encounter an option that is always open, and every loop a way out.",
    "mostly-unreached": "Link the missing encounters into the story, or remove them.",
    "empty-text": "Write the encounters, options and reactions.",
    "placeholder-text": "Replace the placeholders with the story.",
    "gibberish-text": "Write the story in a real language.",
    "repeated-text": "Write each passage for its own place in the story.",
    "padded-text": "Remove the sentences that recur from scene to scene.",
    "incoherent-text": "Write each option and outcome for its own scene, with that scene's people and things.",
    "cast-absent": "Tell the story about the declared cast, and call them by the names that they have there.",
    "no-ending": "Lead every play to a scene without choices.",
    "low-reward": "Raise the weakest scores.",
}

_REPAIRS = {
    "effect-alias": 'Write a "Bounded Number Effect" with `Set` and `to`.',
    "foreign-operator": "`narrative convert` rewrites it exactly with the editor's operators.",
    "operator-alias": "Use the editor's name for it.",
    "constant-alias": "Write a String Constant, a Bounded Number Constant with `value`, or bare true or false.",
    "pointer-alias": "Write a Bounded Number Pointer with `character`, `keyring` and `coefficient`.",
    "hundred-scale": "Keep values within ±0.99.",
    "missing-script": "Write the key out.",
    "missing-consequence": 'Write "wild" or the id of an encounter.',
    "field-alias": "Use the editor's name for the field.",
    "spool-default": "Write `starts_active`.",
    "spool-membership": "List the spool in the encounter's `connected_spools`.",
    "undeclared-value": "Declare the character and the property, and give the value in `bnumber_properties`.",
    "assumed-start": "`narrative convert` writes this start into the file.",
}

_WARNINGS = {
    "editor-refuses": 'Add "sweepweave_version": "0.1.9", or run `narrative convert`.',
    "editor-drops": "Add the keys, or run `narrative convert`.",
    "editor-misreads": "Use GT, GTE, LT or LTE.",
    "editor-disagrees": "`narrative convert` rewrites it if it is not too large; else simplify it.",
    "editor-fails": "Keep one reaction's desirability above -1, or run `narrative convert`.",
    "script-coerced": "Put the condition in a gate, write a fixed one as true or false, or run `narrative convert`.",
    "clamped-constant": "Keep constants within ±0.99.",
    "ignored-key": "Move it to where the format reads it, or remove it.",
    "unknown-member": "Remove the name, or add the element.",
    "missing-text": "Add a `text_script`.",
    "dead-end": "Give the encounter an option that is always open.",
    "runs-out": "Lead these plays to an encounter without options.",
    "nudge-as-addition": "Lower the thresholds, or write the effects with Addition and run `narrative convert`.",
    "loop": "Make sure that every loop has a way out.",
    "unreachable-encounter": "Link to it, or let selection choose it.",
    "encounter-not-found": "Check that some play can lead there; `narrative explore` searches for longer.",
    "gate-never-opens": "Lower the threshold, or add effects that move the value.",
    "gate-not-opened": "Check that some play can meet the condition.",
    "spool-never-active": "Start it active, or add a Spool Effect.",
    "reaction-never-wins": "Give it a desirability that can beat the others'.",
    "reaction-not-seen": "Check that some play can make it the most desirable.",
    "unread-effect": "Read the value in a gate or a desirability, or remove the effects.",
    "size-mismatch": "Add or remove some, until the story is of the size that was asked for.",
    "axis-unused": "Use just the axes that were asked for: move each with effects, and test it later.",
    "off-topic": "Let several scenes turn on it.",
    "no-real-choice": "Give the options different next scenes, or effects that a later condition reads.",
    "low-impact": "Let earlier choices decide which ending comes.",
    "misplaced-text": "Rewrite it about the people and things of its own scene.",
    "unnamed-character": "Bring them into a scene by name, or remove them from the cast.",
    "absent-character": "Name them in the scene, the choice or the outcome, or move the effect.",
    "boilerplate": "Remove the sentence, or write one for this place.",
    "conversion-changes": "Rewrite that part by hand if it matters.",
}

_BY_SEVERITY: dict[Severity, dict[str, str]] = {"error": _ERRORS, "warning": _WARNINGS, "repair": _REPAIRS}

SEVERITIES = tuple(_BY_SEVERITY)
CODES = {code: (severity, fix) for severity, fixes in _BY_SEVERITY.items() for code, fix in fixes.items()}
