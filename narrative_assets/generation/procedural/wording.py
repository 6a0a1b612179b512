"""Words for every passage of a plan, from the grammar."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from random import Random

from narrative_assets.generation.procedural.grammar import title_case
from narrative_assets.generation.procedural.library import library
from narrative_assets.generation.procedural.plan import (
    PLAYER,
    Node,
    Option,
    Plan,
    Result,
    Test,
    option_key,
    result_key,
)
from narrative_assets.generation.procedural.voice import Voice

_REWORDINGS = 6


def word(plan: Plan) -> dict[str, str]:
    """Each passage by its key, with `title`, `about` and a `SCENE.title` for each scene. No two passages are alike."""
    writer = _Writer(plan)
    voice, premise = writer.voice, plan.company.premise
    first, second = plan.config.themes
    texts = {
        "title": title_case(voice.phrase(premise.title)),
        "about": f"{voice.say(premise.about)} A procedural story of {first} and {second}, written by a grammar.",
    }
    for node in plan.nodes:
        voice.enter(node)
        texts[f"{node.id}.title"] = title_case(voice.phrase(node.beat.title))
        texts[node.id] = writer.fresh(partial(writer.scene, node), "{before_passage}")
        for n, option in enumerate(node.options):
            texts[option_key(node, n)] = writer.fresh(partial(choice_text, voice, option), "{before_choice}")
            voice.enter(node)
            for m, result in enumerate(option.results):
                texts[result_key(node, n, m)] = writer.fresh(
                    partial(writer.outcome, option, result), "{before_passage}"
                )
    return texts


def scene_template(node: Node) -> str:
    """Return the template of a scene's text."""
    if node.kind == "secret":
        return f"{node.beat.text} {library().revelation.text}"
    return node.beat.text + " {one_road}" if node.kind == "fork" else node.beat.text


def choice_text(voice: Voice, option: Option) -> str:
    """Leaves the voice in the scene that the option sets off for, if it is that kind."""
    target = option.results[0].next
    if option.move:
        return voice.say(option.move.do)
    assert target is not None
    voice.enter(target)
    return voice.say("{seek_person}" if target.person else "{seek_place}")


def outcome_template(option: Option, result: Result) -> str:
    """Return the template of an outcome's text."""
    if option.move is None:
        return "{walk}"
    return option.move.then if result.favourable else option.move.otherwise


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.rng = Random(plan.key + " words")
        self.voice = Voice(plan, self.rng.random)
        self.names = {person.id: person.name for person in plan.company.cast}
        self.traits = {trait.axis: trait for trait in plan.company.traits}
        self.used: set[str] = set()
        # A tone's sentences go to the opening and to a few other scenes, so that none is heard twice.
        spare = len(self.voice.lists["mood"]) - 1
        plain = [node for node in plan.nodes if node.kind in ("scene", "storylet", "hearing")]
        self.moody = set(self.rng.sample(plain, min(spare, (len(plain) + 1) // 3)))
        self.ways_in: dict[Node | None, list[tuple[Option, Result]]] = defaultdict(list)
        for option in (option for node in plan.nodes if node.kind == "hearing" for option in node.options):
            for result in option.results:
                self.ways_in[result.next].append((option, result))

    def fresh(self, write: Callable[[], str], preface: str) -> str:
        """A passage that this story does not have yet: reworded, or failing that with something said before it."""
        text, tries = write(), 0
        while text in self.used:
            tries += 1
            text = write() if tries <= _REWORDINGS else f"{self.voice.say(preface)} {text}"
        self.used.add(text)
        return text

    def scene(self, node: Node) -> str:
        sentences = [self.voice.say(scene_template(node))]
        if node.gate:
            trait, holder = self.traits[node.gate.cell.axis], node.gate.cell.holder
            pole = trait.high if node.gate.above else trait.low
            line = "{repute}" if holder == PLAYER else "{opinion}"
            sentences.insert(0, self.voice.say(line, who=self.names.get(holder, ""), pole=pole))
        elif node in self.moody:
            sentences.insert(0, self.voice.say("{mood}"))
        elif node.kind == "ending" and len(self.ways_in[node]) == 1:
            option, result = self.ways_in[node][0]
            tests = option.results[0].when
            # The secret scene leads to `exposed` whatever anyone thinks.
            if not result.favourable and len(tests) == 1 and node.id != "exposed":
                sentences.append(
                    self._of(tests[0], "{regret_repute}" if tests[0].cell.holder == PLAYER else "{regret}")
                )
        return " ".join(sentences)

    def outcome(self, option: Option, result: Result) -> str:
        """Why it went this way, if the state had a say, and then what happens."""
        tests = option.gate or option.results[0].when
        if result.favourable or len(tests) == 1:
            reasons = [self._reason(test, result.favourable) for test in tests]
        else:
            suspect = option.move is not None and option.move.reads == "suspect"
            reasons = [self._of(tests[0], "{not_won}" if suspect else "{not_together}")]
        return " ".join([*reasons, self.voice.say(outcome_template(option, result))])

    def _reason(self, test: Test, passed: bool) -> str:
        kind = "trait" if test.cell.holder == PLAYER else "belief"
        verdicts = ("unearned", "earned") if test.threshold > 0 else ("marked", "spared")
        return self._of(test, f"{{{kind}_{verdicts[passed]}}}")

    def _of(self, test: Test, template: str) -> str:
        trait = self.traits[test.cell.axis]
        return self.voice.say(template, who=self.names.get(test.cell.holder, ""), low=trait.low, high=trait.high)
