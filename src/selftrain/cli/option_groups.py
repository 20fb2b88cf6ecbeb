"""Letting a command take its options in groups, each of which is a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as its fields, and gather their values again."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in parameters if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def gathering(**options: Any) -> None:
        gathered = {
            name: group(**{field: options.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        command(**options, **gathered)

    spread = [
        field.replace(kind=field.KEYWORD_ONLY)
        for each in parameters
        for field in fields.get(each.name, {each.name: each}).values()
    ]
    vars(gathering)["__signature__"] = inspect.Signature(spread)
    gathering.__annotations__ = {each.name: each.annotation for each in spread}
    return gathering
