"""Options that several commands share, declared once as the fields of a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, get_args

from typer.core import TyperArgument, TyperCommand


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer must see it: each dataclass parameter is replaced by its fields.

    The first line of the dataclass's docstring heads its section of the help.
    """
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        if not dataclasses.is_dataclass(parameter.annotation):
            parameters.append(parameter)
            continue
        group: Any = parameter.annotation
        members = inspect.signature(group).parameters
        for member in members.values():
            get_args(member.annotation)[1].rich_help_panel = group.__doc__.partition(".")[0]
        parameters += members.values()
        groups[name] = group, list(members)

    @functools.wraps(command)
    def regrouped(**arguments: object) -> None:
        for name, (group, members) in groups.items():
            arguments[name] = group(**{member: arguments.pop(member) for member in members})
        command(**arguments)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(regrouped)["__signature__"] = inspect.Signature(parameters)
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return regrouped


class SectionedCommand(TyperCommand):
    """Plain help with a section for each group, which typer offers only in its slow, rich help."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(p.metavar) for p in self.params if isinstance(p, TyperArgument))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((str(parameter.metavar), parameter.help or ""))
            elif record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or "Options"
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
