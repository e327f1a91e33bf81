"""Lists all that the project promises to keep. ``python -m tests.support.public_surface`` adds it to the record."""

import importlib
import inspect
import re

import typer.main

from mcp_app.__main__ import build_cli
from mcp_app.tools.inventory import inventory
from mcp_app.workspace.settings import DeskSettings, Settings
from tests.support.real_data import ROOT

RECORD = ROOT / "tests" / "released" / "surface.txt"


def public_modules():
    rows = [line.split("|")[1] for line in (ROOT / "docs" / "library.md").read_text().splitlines() if line[:3] == "| `"]
    return re.findall(r"`(\w+)`", "".join(rows))


def surface():
    known = inventory()
    lines = [f"resource {entry.name}" for entry in known.resources]
    for entry in (*known.tools, *known.prompts):
        lines += [f"{entry.toolset} {entry.name}", *_arguments(f"{entry.toolset} {entry.name}", entry.schema)]
    cli = typer.main.get_command(build_cli())
    for name, command in {"jesse-mcp": cli, **cli.commands}.items():
        lines += [f"command {name} {flag}" for parameter in command.params for flag in parameter.opts]
    for section, field in Settings.model_fields.items():
        model = DeskSettings if section == "desks" else field.annotation
        lines += [f"setting {section} {name}".strip() for name in getattr(model, "model_fields", [""])]
    for module_name in public_modules():
        module = importlib.import_module(f"fastcore.{module_name}")
        for name in module.__all__:
            lines += _signatures(f"{module.__name__}.{name}", getattr(module, name))
    return set(lines)


def _arguments(label, schema):
    for name, node in schema.get("properties", {}).items():
        yield f"{label} {name}"
        yield from [f"{label} {name} optional"] * (name not in schema.get("required", ()))
        yield from (f"{label} {name}={value}" for value in node.get("enum", ()))
        yield from _arguments(f"{label} {name}", node.get("items", node))


def _signatures(label, value):
    yield label
    if inspect.isclass(value) and value.__module__.startswith("fastcore"):
        for name, member in vars(value).items():
            if not name.startswith("_"):
                yield from _signatures(f"{label}.{name}", getattr(member, "__func__", member))
        value = value.__init__
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {position}"
            yield from [f"{label}({parameter.name}){place}"] * (parameter.name not in ("self", "cls"))


if __name__ == "__main__":
    recorded = RECORD.read_text().splitlines() if RECORD.exists() else []
    RECORD.write_text("\n".join(sorted(surface() | set(recorded))) + "\n")
