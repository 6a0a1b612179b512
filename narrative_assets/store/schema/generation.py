"""What was asked for, and what the writers answered."""

from narrative_assets.store.table import BATCH, CONFIG_ID, Column, Table

CONFIGS = Table(
    "configs",
    "One row per config: a request for a story.",
    (
        BATCH,
        Column("config_id", "BIGINT", "The config's number, from 0."),
        Column("setting", "VARCHAR", "Where the story takes place."),
        Column("themes", "VARCHAR[]", "Its two themes."),
        Column("axes", "VARCHAR[]", "The properties that its characters have."),
        Column("characters", "INTEGER", "The size of the cast."),
        Column("encounters", "INTEGER", "The number of encounters, endings included."),
        Column("spools", "INTEGER", "The number of spools."),
        Column("endings", "INTEGER", "The number of endings."),
        Column("structure", "VARCHAR", "The shape of the plot."),
        Column("tone", "VARCHAR", "The tone of the prose."),
    ),
)

GENERATIONS = Table(
    "generations",
    "One row per attempt at a world, or per imported document. Rows are only ever added.",
    (
        BATCH,
        Column("generation_id", "VARCHAR", "A hash of all that went into the attempt."),
        CONFIG_ID,
        Column("writer", "VARCHAR", "`procedural`, `openai`, `local` or `import`."),
        Column("model", "VARCHAR", "The model that wrote it, if one did."),
        Column("mode", "VARCHAR", "`draft`, `prose` or `raw`. Null for an imported file."),
        Column("attempt", "INTEGER", "0 for the first try at this config with this writer, then 1, 2…"),
        Column("status", "VARCHAR", "`ok`, or why there is no whole reply."),
        Column("error", "VARCHAR", "What went wrong, unless the status is `ok`."),
        Column("source", "VARCHAR", "The imported file, with `#n` for the nth world of several."),
        Column("prompt_tokens", "BIGINT", "As the model's server counted them."),
        Column("completion_tokens", "BIGINT", "As the model's server counted them."),
        Column("cost", "DOUBLE", "From the prices in the settings."),
        Column("reply", "VARCHAR", "The reply as received, or the file's text."),
    ),
    rows_per_group=100,
)

TABLES = (CONFIGS, GENERATIONS)
