"""The parts of the docs that are made from the source. `python -m tests.reference` rewrites them."""

import re
from pathlib import Path

from narrative_assets.store.schema import TABLES
from narrative_assets.storyworld.codes import CODES

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def tables():
    for table in TABLES:
        yield f"\n## {table.name}\n\n{table.description}\n\n| Column | Type | Meaning |\n|---|---|---|"
        yield from (f"| `{column.name}` | {column.type} | {column.description} |" for column in table.columns)


def codes():
    yield "\n| Code | Severity | Fix |\n|---|---|---|"
    yield from (f"| `{code}` | {severity} | {fix} |" for code, (severity, fix) in CODES.items())


PAGES = {DOCS / "tables.md": tables, DOCS / "judge.md": codes}


def renewed(page):
    name, body = PAGES[page].__name__, "\n".join(PAGES[page]())
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    return re.sub(f"{start}.*{end}", lambda _: f"{start}\n{body}\n\n{end}", page.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(renewed(page))
