"use strict";
// The rules of play, as engine/reference.py has them. A script is a boolean, or an array that begins with its kind.

const BOUND = 0.99;
const clamp = (value) => Math.max(-BOUND, Math.min(BOUND, value));
const add = (values) => values.reduce((total, value) => total + value);
const padded = (values) => (values.length === 1 ? [...values, 0] : values);
const keyOf = (parts) => JSON.stringify(parts);

const OPERATORS = {
  "Nudge": ([value, by]) => value * (1 - Math.abs(by)) + by,
  "Blend": ([from, to, weight]) => from + (to - from) * ((weight + 1) / 2),
  "Desideratum": ([a, b]) => clamp(BOUND - Math.abs(a - b)),
  "Arithmetic Mean": (values) => add(padded(values)) / padded(values).length,
  "Maximum of": (values) => Math.max(...padded(values)),
  "Minimum of": (values) => Math.min(...padded(values)),
  "Absolute Value": ([value]) => Math.abs(value),
  "Arithmetic Negation": ([value]) => -value,
  "Not": ([value]) => !value,
  "GT": ([a, b]) => a > b,
  "GTE": ([a, b]) => a >= b,
  "LT": ([a, b]) => a < b,
  "LTE": ([a, b]) => a <= b,
  "And": (values) => values.every(Boolean),
  "Or": (values) => values.some(Boolean),
  "If Then": (values) => {
    for (let test = 0; test + 1 < values.length; test += 2) if (values[test]) return values[test + 1];
    return values.at(-1);
  },
  "Equals": (values) => values.every((value) => value === values[0]),
  "Concatenate": (values) => values.join(""),
  "Addition": add,
  "Subtraction": (values) => values.reduce((left, value) => left - value),
  "Multiplication": (values) => values.reduce((product, value) => product * value, 1),
  "Absolute Difference": ([a, b]) => Math.abs(a - b),
  "Clamp": ([value, low, high]) => Math.max(Math.min(value, high), low),
};

const readReaction = ([, id, text, desirability, next, effects]) => ({ id, text, desirability, next, effects });
const readOption = ([, id, text, visibility, performability, reactions]) => (
  { id, text, visibility, performability, reactions: reactions.map(readReaction) }
);
const readEncounter = ([, id, title, text, acceptability, desirability, spools, options]) => (
  { id, title, text, acceptability, desirability, spools, options: options.map(readOption) }
);

class Play {
  constructor(story) {
    this.encounters = story.encounters.map(readEncounter);
    this.spools = story.spools.map(([, id]) => id);
    this.active = new Set(story.spools.filter(([, , , startsActive]) => startsActive).map(([, id]) => id));
    this.values = new Map(story.cells.map(([cell, value]) => [keyOf(cell), value]));
    this.occurred = new Set();
    this.show(story.start);
  }

  evaluate(script) {
    if (typeof script === "boolean") return script;
    const [kind, first, second] = script;
    switch (kind) {
      case "Text": return first;
      case "Number": return second ? clamp(first) : first;
      case "Pointer": return second * this.values.get(keyOf(first));
      case "SpoolStatus": return this.active.has(first) !== second;
      case "Event": return ["encounter", "option", "reaction"].every(
        (what, place) => script[place + 1] === null || this.occurred.has(keyOf([what, script[place + 1]])),
      ) !== script[4];
      default: return OPERATORS[first](second.map((operand) => this.evaluate(operand)));
    }
  }

  get open() {
    const options = this.encounter?.options ?? [];
    return options.filter((option) => this.evaluate(option.visibility) && this.evaluate(option.performability));
  }

  choose(id) {
    const option = this.open.find((each) => each.id === id);
    this.occurred.add(keyOf(["option", id]));
    const reaction = this.mostDesirable(option.reactions) ?? option.reactions[0];
    this.occurred.add(keyOf(["reaction", reaction.id]));
    for (const [kind, target, to] of reaction.effects) {
      const value = this.evaluate(to);
      if (kind === "SetProperty") this.values.set(keyOf(target[1]), value);
      else if (value) this.active.add(target);
      else this.active.delete(target);
    }
    this.show(reaction.next);
    return reaction;
  }

  show(id) {
    this.encounter = id === null ? this.select() : this.encounters.find((each) => each.id === id);
    if (this.encounter) this.occurred.add(keyOf(["encounter", this.encounter.id]));
  }

  select() {
    const unseen = this.encounters.filter((each) => !this.occurred.has(keyOf(["encounter", each.id])));
    const offered = this.spools.filter((spool) => this.active.has(spool))
      .flatMap((spool) => unseen.filter((each) => each.spools.includes(spool)));
    return this.mostDesirable(offered.filter((each) => this.evaluate(each.acceptability)));
  }

  // The first of the best, and none if all are at -1 or below.
  mostDesirable(candidates) {
    let best = null;
    let highest = -1;
    for (const candidate of candidates) {
      const desirability = this.evaluate(candidate.desirability);
      if (desirability > highest) [best, highest] = [candidate, desirability];
    }
    return best;
  }
}
