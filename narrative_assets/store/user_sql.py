"""Running a user's SQL, which may read the store and write elsewhere, but may not change the store's files."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import duckdb

from narrative_assets.errors import NarrativeError

_TYPE = duckdb.StatementType
# These change only the connection's own memory, which ends with the command.
_FLEETING = {_TYPE.CREATE, _TYPE.CREATE_FUNC, _TYPE.INSERT, _TYPE.UPDATE, _TYPE.DELETE, _TYPE.DROP, _TYPE.ALTER}
# Any text in these may be the name of a file that they write.
_NAMING_FILES = {_TYPE.ATTACH, _TYPE.EXPORT, _TYPE.PRAGMA, _TYPE.SET, _TYPE.CALL}
_LOGGERS = {"enable_logging", "enable_profiling"}
_UNCHANGED = "SQL cannot change the store."


def refuse_writes(connection: duckdb.DuckDBPyConnection, root: Path, query: str) -> None:
    """Raise if a query could write in the store, or if all that it does would be gone when the command ends."""
    statements = connection.extract_statements(query)
    for statement in statements:
        for target in _targets(statement):
            path = Path(target.removeprefix("file:").removeprefix("duckdb:")).expanduser().resolve()
            if target and (path.is_relative_to(root) or root.is_relative_to(path)):
                raise NarrativeError(f"{_UNCHANGED} Write to a file outside {root}, and not to {target}.")
    kinds = {statement.type for statement in statements}
    if statements and statements[-1].type in _FLEETING and not kinds & {_TYPE.ATTACH, _TYPE.COPY}:
        raise NarrativeError(
            f"That gives no table. {_UNCHANGED} What a query creates is gone when it ends, so keep a result with "
            "COPY (…) TO 'FILE', and take worlds out with `narrative remove`."
        )


def _targets(statement: duckdb.Statement) -> Iterator[str]:
    """Yield what may be the paths that a statement writes to. A COPY can stand inside any other statement."""
    tokens = _tokens(statement.query)
    words = [text.lower() for text in tokens]
    is_variable = words[:2] == ["set", "variable"]
    if (statement.type in _NAMING_FILES and not is_variable) or _LOGGERS.intersection(words):
        texts = (_unquoted(text) for text in tokens if text[-1] in "'\"$")
        # A bare word that is given to a setting is its value, and no file's name.
        yield from (text for text in texts if statement.type in (_TYPE.ATTACH, _TYPE.EXPORT) or not text.isidentifier())
    if "copy" in words:
        for before, text in pairwise(tokens):
            if before.lower() == "to":
                if text[0] in "(?$" or (text[-1] == "'" and text[0] != "'"):
                    raise NarrativeError("Give the file that COPY writes as plain text in quotes, as in TO 'out.csv'.")
                yield _unquoted(text)


def _tokens(query: str) -> list[str]:
    data = query.encode()
    starts = [*duckdb.tokenize(query), (len(data), None)]
    pieces = (data[start:end] for (start, kind), (end, _) in pairwise(starts) if kind != duckdb.token_type.comment)
    return [text for piece in pieces if (text := piece.decode().strip())]


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"" else text.strip("$")
