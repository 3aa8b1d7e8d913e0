"""All that outside code may rely on, one fact a line. `python -m tests.surface` pins what is new.

It never takes a line out of the file: that breaks someone's script, and is done by hand if at all.
"""

import dataclasses
import inspect
import types
import typing
from pathlib import Path

from pydantic import BaseModel

import signoff
from signoff._core.config import Config
from signoff._core.errors import EXIT_CODES
from signoff._web import actions, events, feature_pages, pages, reading
from tests.cli_reference import commands, is_option

FILE = Path(__file__).with_name("surface.txt")
_PUBLIC = {name: getattr(signoff, name) for name in signoff.__all__}
_CALLED = ("__init__", "__call__", "__enter__")


def _shape(path, kind, seen=()):
    """What a value may hold. Classes that are not public are known only by the way to them."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        yield from (f"{path} may be {value!r}" for value in parts)
    elif origin:
        for part in parts[:1] if origin is typing.Annotated else parts:
            yield from _shape(path, part, seen)
    elif seen and (kind in seen or kind in _PUBLIC.values()):
        yield f"{path} holds {kind.__name__ if kind in _PUBLIC.values() else 'its own kind'}"
    elif inspect.isclass(kind) and issubclass(kind, BaseModel):
        kind.model_rebuild()
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
        for name, inner in (
            fields | {n: f.return_type for n, f in kind.model_computed_fields.items()}
        ).items():
            yield f"{path}.{name}"
            yield from _shape(f"{path}.{name}", inner, (*seen, kind))
    elif kind in (str, int, float, bool):
        yield f"{path} holds {kind.__name__}"


def _signature(path, function):
    yield f"{path}()"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, p in enumerate(parameters, 1):
        plain = isinstance(p.default, str | int | float | tuple | types.NoneType)
        default = "" if p.default is p.empty else f"={p.default!r}" if plain else "=..."
        yield f"{path}({p.name}{default}){'' if p.kind is p.KEYWORD_ONLY else f' at place {place}'}"


def _python():
    for name, thing in _PUBLIC.items():
        yield name
        if not inspect.isclass(thing):
            yield from _signature(name, thing)
            continue
        yield from _shape(name, thing)
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{f.name}" for f in dataclasses.fields(thing) if not f.name.startswith("_"))
        ours = [vars(base) for base in thing.__mro__ if base.__module__.startswith("signoff")]
        for member in {m for own in ours for m in own if m in _CALLED or not m.startswith(("_", "model_"))}:
            value = getattr(thing, member, None)
            yield from _signature(f"{name}.{member}", value) if callable(value) else [f"{name}.{member}"]


def _cli():
    for path, command in commands():
        yield path
        arguments = [parameter for parameter in command.params if not is_option(parameter)]
        for place, argument in enumerate(arguments, 1):
            yield f"{path} argument {place}{'' if argument.required else ', optional'}"
        for option in (p for p in command.params if is_option(p) and not p.hidden):
            value = "" if option.is_flag else " VALUE..." if option.multiple else " VALUE"
            yield from (f"{path} {flag}{value}" for flag in (*option.opts, *option.secondary_opts))
    yield from (f"exit code {code} is {stop}" for stop, code in EXIT_CODES.items())


def _http():
    for prefix, modules in {"/api": (reading, actions, events), "": (pages, feature_pages)}.items():
        for route in (route for module in modules for route in module.router.routes):
            for path in (f"{method} {prefix}{route.path}" for method in route.methods):
                yield path
                yield from (f"{path}?{parameter.alias}" for parameter in route.dependant.query_params)
                for body in route.dependant.body_params:
                    yield from _shape(f"{path} body", body.field_info.annotation, (None,))


def surface():
    parts = {"python": _python(), "cli": _cli(), "http": _http(), "settings": _shape("", Config)}
    return {f"{part}: {fact.removeprefix('.')}" for part, facts in parts.items() for fact in facts}


def pinned():
    return set(FILE.read_text(encoding="utf-8").splitlines()) if FILE.exists() else set()


if __name__ == "__main__":
    FILE.write_text("".join(f"{fact}\n" for fact in sorted(pinned() | surface())), encoding="utf-8")
