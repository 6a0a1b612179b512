"""A trainer's settings as Launchpad config, so that each is declared once."""

from typing import Any

import dagster as dg
from msgspec import inspect

from training.settings import described

_SCALARS: dict[type, type] = {
    inspect.IntType: int,
    inspect.FloatType: float,
    inspect.StrType: str,
    inspect.BoolType: bool,
}


def fields_of(settings: type) -> dict[str, dg.Field]:
    """No field has a default here: what is left out comes from the preset."""
    return _fields(inspect.type_info(settings))


def _fields(struct: Any) -> dict[str, dg.Field]:
    return {
        field.name: dg.Field(_type(field.type), is_required=False, description=described(field.type))
        for field in struct.fields
    }


def _type(kind: Any) -> Any:
    match kind:
        case inspect.Metadata():
            return _type(kind.type)
        case inspect.StructType():
            return _fields(kind)
        case inspect.VarTupleType():
            return dg.Array(_type(kind.item_type))
        case inspect.LiteralType():
            return str
    return _SCALARS[type(kind)]
