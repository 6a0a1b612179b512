"""The public surface, as lines of text. `python -m tests.surface` prints them, to record a release."""

import importlib
import inspect
import tempfile
from pathlib import Path

import msgspec
import typer

import narrative_assets as na

# The imports that the docs of a release show, beside the package itself.
DOCUMENTED = {
    "narrative_assets.generation.configs": ("ConfigSpace", "SpaceSettings"),
    "narrative_assets.generation.procedural": ("plan_story", "synopsis", "briefs", "word", "assemble", "write_draft"),
}


def _members(label, value):
    yield label
    if inspect.isclass(value):
        fields = (*getattr(value, "__struct_fields__", ()), *getattr(value, "__dataclass_fields__", ()))
        yield from (f"{label}.{name}" for name in fields)
        for name, member in vars(value).items():
            if not name.startswith("_"):
                yield from _members(f"{label}.{name}", getattr(value, name) if callable(member) else None)
    if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
        for place, (name, parameter) in enumerate(inspect.signature(value).parameters.items()):
            # A caller can use neither the name nor the place of `**keywords`.
            forms = {parameter.KEYWORD_ONLY: f"{name}=", parameter.VAR_KEYWORD: "**"}
            yield f"{label}({forms.get(parameter.kind, f'{place}: {name}')})"


def _commands(label, command):
    yield label
    for parameter in command.params:
        yield from (f"{label} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{label} {name}", inner)


def _keys(label, table):
    for key, value in table.items():
        yield f"{label}.{key}"
        yield from _keys(f"{label}.{key}", value) if isinstance(value, dict) else ()


def _run_config(label, kind):
    while hasattr(kind, "inner_type"):
        kind = kind.inner_type
    for name, field in getattr(kind, "fields", {}).items():
        yield f"{label}.{name}"
        yield from _run_config(f"{label}.{name}", field.config_type)


def _dagster():
    from dagster_defs.definitions import defs

    repository = defs.get_repository_def()
    yield from (f"asset {spec.key.to_user_string()} in {spec.group_name}" for spec in defs.resolve_all_asset_specs())
    yield from (f"check {key.to_user_string()}" for key in repository.asset_graph.asset_check_keys)
    yield from (f"automation {each.name}" for each in (*repository.sensor_defs, *repository.schedule_defs))
    for job in repository.get_all_jobs():
        if not job.name.startswith("__"):
            yield f"job {job.name}"
            ops = job.run_config_schema.config_type.fields["ops"].config_type
            # Dagster adds `inputs` and `outputs` by itself, and a trainer's inner ops are set through its asset.
            for name, field in ops.fields.items():
                if config := field.config_type.fields.get("config"):
                    yield from _run_config(f"job {job.name} {name}", config.config_type)


def _columns(store):
    with store.connect() as connection:
        query = "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal"
        yield from (f"column {table}.{column} {kind}" for table, column, kind in connection.execute(query).fetchall())
        query = "SELECT function_name FROM duckdb_functions() WHERE NOT internal"
        yield from (f"macro {name}" for (name,) in connection.execute(query).fetchall())


def surface():
    from narrative_assets.store.queries import queries
    from narrative_assets.store.table_store import TableStore
    from narrative_assets.storyworld.codes import CODES
    from narrative_cli.main import app

    for name in na.__all__:
        yield from _members(f"na.{name}", getattr(na, name))
    for module, names in DOCUMENTED.items():
        for name in names:
            yield from _members(f"{module}.{name}", getattr(importlib.import_module(module), name))
    yield from _commands("narrative", typer.main.get_command(app))
    yield from (f"code {code}" for code in CODES)
    yield from (f"example {name}" for name in queries("examples"))
    yield from _dagster()
    with tempfile.TemporaryDirectory() as folder:
        store = TableStore.create(Path(folder))
        yield from _keys("setting", msgspec.to_builtins(store.settings))
        yield from _columns(store)


if __name__ == "__main__":
    print("\n".join(sorted(set(surface()))))
