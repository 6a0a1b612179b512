"""What a language model is told at a turn."""

from narrative_assets.llm.types import Messages, turn
from training.agent.replies import Reply, written
from training.agent.turns import Situation

_FORM = Reply("your reasoning", "what to remember for later", "one of the possible commands", "what will happen")
_SYSTEM = f"You play a text game. Answer in exactly this form, and with nothing else:\n{written(_FORM)}"
_MOVES_SHOWN = 8


def described(situation: Situation) -> str:
    view, recalled = situation.view, situation.recalled
    habits = zip(view.commands, recalled.habits, strict=False)
    parts = {
        "Goal": view.goal,
        "From other games": "\n".join(recalled.facts),
        "Your notes": "\n".join(recalled.notes),
        "Your last commands": "\n".join(situation.moves[-_MOVES_SHOWN:]),
        "What just happened": view.feedback,
        "Now": f"{view.scene}\n{view.inventory}".strip(),
        "Possible commands": "\n".join(view.commands),
        "Commands like these have paid before": "\n".join(command for command, paid in habits if paid > 0.5),
    }
    return "\n\n".join(f"{title}:\n{text}" for title, text in parts.items() if text)


def messages_for(situation: Situation) -> Messages:
    return [turn("system", _SYSTEM), turn("user", described(situation))]
