"""Prints every name that a program may rely on, one a line, for whichever dgcloud is on the path."""

import inspect
import typing

import typer

from dgcloud import api
from dgcloud.cli.app import app


def flags(command, path):
    yield path
    for parameter in command.params:
        for spelling in parameter.opts if parameter.param_type_name == "option" else ["ARGUMENT"]:
            yield f"{path} {spelling} required={parameter.required}"
            if parameter.multiple:
                yield f"{path} {spelling} repeatable"
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from flags(command.get_command(None, name), f"{path} {name}")


def fields(kind, path):
    for name, field in getattr(kind, "model_fields", {}).items():
        yield f"{path}.{name}"
        yield from fields(field.annotation, f"{path}.{name}")
    for argument in typing.get_args(kind):
        if isinstance(argument, str):
            yield f"{path} = {argument}"
        else:
            yield from fields(argument, path)


def python_names():
    for name in api.__all__:
        member = getattr(api, name)
        yield f"api.{name}"
        if inspect.isfunction(member):
            for place, parameter in enumerate(inspect.signature(member).parameters.values()):
                by_place = parameter.kind is not parameter.KEYWORD_ONLY
                yield f"api.{name}({parameter.name}) {place if by_place else ''}"
        else:
            yield from (f"api.{name}.{attribute}" for attribute in dir(member) if not attribute.startswith("_"))
            yield from fields(member, f"api.{name}")
    yield from (f"api.submit({option})" for option in api.SubmitOptions.__annotations__)
    yield from (f"exit {code.name} {code.value}" for code in api.ExitCode)


if __name__ == "__main__":
    print(*flags(typer.main.get_command(app), "dgcloud"), *python_names(), sep="\n")
