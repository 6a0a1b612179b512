"""The agent's job: prepare its games, train, evaluate."""

from pathlib import Path

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.model import content_id
from training.agent import assembly, benchmark
from training.agent.games.arcade import Arcade, arcade
from training.agent.records import Records
from training.agent.schooling import School
from training.agent.settings import PRESETS, AgentSettings
from training.runs import Results, Run
from training.trainer import Trainer

_STAGE = "rlpr"


def prepare(run: Run[AgentSettings]) -> Results:
    """Builds the TextWorld games that are not cached, and picks the storyworlds."""
    training, held_out = (arcade(run.store, run.settings.games, out, run.observer.progress) for out in (False, True))
    run.set_data_version(content_id("\n".join(_names(training)).encode()))
    return {"games to train on": len(_names(training)), "games held out": len(_names(held_out))}


def train(run: Run[AgentSettings]) -> Results:
    """Plays episodes in groups of alternatives, and learns from their scores."""
    from training.devices import set_up
    from training.state import STATE_FILE, load_state, random_state, restore_random_state, save_state

    settings, device, checkpoint = run.settings, set_up(run.settings), run.resume(_STAGE)
    games, records = arcade(run.store, settings.games, held_out=False), Records(run.store, run.run_id)
    if content_id("\n".join(_names(games)).encode()) != run.record.data_version:
        raise NarrativeError("The corpus has changed since this run chose its games. Train again with --restart.")
    school = School(settings, assembly.Agent(settings, checkpoint.path if checkpoint else None), games)
    if checkpoint:
        state = load_state(checkpoint.path / STATE_FILE)
        school.restore(state["school"])
        restore_random_state(state["random"], device)

    def write(folder: Path) -> None:
        school.agent.save(folder)
        save_state(folder / STATE_FILE, {"school": school.state(), "random": random_state(device)})

    while school.steps < settings.learning.steps:
        episodes, figures = school.step()
        run.log(_STAGE, school.steps, figures, settings.learning.steps)
        for number, episode in enumerate(episodes):
            records.add(episode, f"{school.steps}/{number}", settings.policy.kind, school.steps)
        if school.steps % settings.learning.save_interval == 0 or school.steps == settings.learning.steps:
            records.write(f"{school.steps:06}")
            run.save(_STAGE, school.steps, write, figures)
    return {}


def evaluate(run: Run[AgentSettings]) -> Results:
    """The trained agent, random play and the oracle, on held-out games."""
    from training.devices import set_up

    settings, checkpoint, records = run.settings, run.latest(_STAGE), Records(run.store, run.run_id)
    assert checkpoint is not None
    set_up(settings)
    players = assembly.baselines(settings) | {"trained": assembly.trained(settings, checkpoint.path)}
    found = benchmark.standings(
        players, arcade(run.store, settings.games, held_out=True), records, run.observer.progress
    )
    records.write("held-out")
    figures = {f"held_out/{each.games}": each.won for each in found if each.policy == "trained"}
    run.log(_STAGE, checkpoint.step, figures)
    run.annotate(checkpoint, figures)
    return {"held-out games": benchmark.sheet(found)}


def _names(games: Arcade) -> list[str]:
    return [game.name for some in benchmark.suites(games).values() for game in some]


TRAINER = Trainer(
    "agent",
    "An agent that plays TextWorld and the corpus's storyworlds, trained by RLPR.",
    AgentSettings,
    PRESETS,
    (prepare, train, evaluate),
    assembly.needs,
)
