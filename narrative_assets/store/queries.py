"""The .sql files that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the folder inside the package; a checkout has it beside it.
SQL_FOLDER = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
# Every world, with the columns that a user's `where` may name. A review score is the mean over the models.
CANDIDATES = """
SELECT worlds.*, splits.* EXCLUDE (batch, world_id), generations.mode, setting, themes, axes, structure, tone,
    reviewed.* EXCLUDE (world_id)
FROM worlds
LEFT JOIN splits USING (batch, world_id)
JOIN generations USING (batch, generation_id)
LEFT JOIN configs ON configs.batch = worlds.batch AND configs.config_id = worlds.config_id
LEFT JOIN (SELECT world_id, avg(COLUMNS('^review_')) FROM world_reviews GROUP BY world_id) AS reviewed
    ON reviewed.world_id = worlds.world_id
"""


def queries(folder: str) -> dict[str, str]:
    """Read the folder's SQL queries, by name, in the order of their names."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted((SQL_FOLDER / folder).glob("*.sql"))}


def summary(query: str) -> str:
    """Return the comment with which a query begins."""
    return " ".join(line.removeprefix("--").strip() for line in query.splitlines() if line.startswith("--"))


def sql_error(error: Exception) -> str:
    """Shorten DuckDB's message to one line."""
    return " ".join(str(error).split("\n\n")[0].split())
