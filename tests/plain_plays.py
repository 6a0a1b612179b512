"""Plays on the plain interpreter, as a control for what the compiled engine works out."""

from collections import Counter, defaultdict
from copy import copy

from narrative_assets.engine.reference import ReferenceGame, State
from narrative_assets.storyworld.model import scene_of


def chosen(game, option):
    """A copy of the game, with the option chosen."""
    after, state = copy(game), game.state
    after.state = State(dict(state.values), set(state.active), set(state.occurred))
    after.choose(option)
    return after


def stop_of(game, last):
    if game.encounter is None:
        return "exhausted", scene_of(last.id)
    return "stuck" if game.encounter.options else "ending", scene_of(game.encounter.id)


def random_play(world, rng):
    """The ids of the options of one play, and its stop."""
    game, options, last = ReferenceGame(world), [], None
    while offered := game.open_options():
        last, option = game.encounter, rng.choice(offered)
        game.choose(option)
        options.append(option.id)
    return options, stop_of(game, last)


def exact_outcomes(world):
    """By option: the probability that a play takes it, and the odds of each stop after it and just before it."""
    taken, after, before = Counter(), defaultdict(Counter), defaultdict(Counter)

    def stops(game, last, odds, path):
        options = game.open_options()
        if not options:
            return {stop_of(game, last): 1.0}
        odds, here = odds / len(options), Counter()
        onward = {each.id: stops(chosen(game, each), game.encounter, odds, path | {each.id}) for each in options}
        for shares in onward.values():
            here.update({stop: share / len(options) for stop, share in shares.items()})
        for option in onward.keys() - path:
            taken[option] += odds
            after[option].update({stop: odds * share for stop, share in onward[option].items()})
            before[option].update({stop: odds * share for stop, share in here.items()})
        return here

    stops(ReferenceGame(world), None, 1.0, frozenset())
    return {
        option: (odds, *({stop: share / odds for stop, share in sums[option].items()} for sums in (after, before)))
        for option, odds in taken.items()
    }
