"""`--accepted N`: how many configs to take on next, so that N worlds pass and few are bought beyond them."""

from collections.abc import Iterator

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.writers.examples import commission_for
from narrative_assets.settings import WriterSettings
from narrative_assets.store.table_store import TableStore

FAIR_TRIAL = 50
LEAST_RATE = 0.02

_TALLY = """
WITH tried AS (
    SELECT
        bool_or(accepted) AS accepted,
        arg_max(CASE WHEN status = 'ok' THEN split_part(rejection, ':', 1) ELSE status END, attempt) AS reason
    FROM generations
    LEFT JOIN origins USING (batch, generation_id)
    LEFT JOIN (SELECT batch, world_id, accepted, rejection FROM worlds) USING (batch, world_id)
    WHERE writer = $writer AND recipe IS NOT DISTINCT FROM $recipe AND config_id < $worlds
    GROUP BY config_id
)
SELECT count(*) FILTER (accepted), mode(reason) FILTER (accepted IS NOT TRUE) FROM tried
"""


def steps_toward(store: TableStore, writer: WriterSettings, goal: int, most: int) -> Iterator[int]:
    """Ever larger numbers of configs, up to `most`. The caller builds and judges that many before it takes the next.

    Only this writer's worlds count, one for each config. Raises if the goal is out of reach.
    """
    if goal > most:
        raise NarrativeError(f"{goal:,} accepted worlds cannot come of {most:,} configs. Raise --worlds or `batches`.")
    recipe = None if writer.name == "procedural" else commission_for(store, writer).recipe
    worlds = min(goal, FAIR_TRIAL)
    while True:
        yield worlds
        with store.connect() as connection:
            parameters = {"writer": writer.name, "recipe": recipe, "worlds": worlds}
            accepted, reason = connection.execute(_TALLY, parameters).fetchall()[0]
        if accepted >= goal:
            return
        standing = f"{accepted:,} of {worlds:,} configs gave an accepted world, and most of the rest end as {reason}"
        if worlds >= FAIR_TRIAL and accepted < LEAST_RATE * worlds:
            raise NarrativeError(f"Giving up: {standing}. Try another model, or --mode prose.")
        if worlds == most:
            raise NarrativeError(f"Short of {goal:,}: {standing}. Raise --worlds or `batches` to go on.")
        # Enough to reach the goal at the rate so far, but never more than four times what that rate rests on.
        needed = (goal - accepted) * (worlds + 1) // (accepted + 1)
        worlds = min(most, worlds + min(needed, 3 * worlds if accepted else FAIR_TRIAL - worlds))
