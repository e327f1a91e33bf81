"""Every public function and class says what it takes and has an example, and all examples run."""

import dataclasses
import doctest
import importlib
import inspect
import re

import pytest

import mcp_app
from tests.support.public_surface import public_modules
from tests.support.real_data import ROOT

SOURCES = [file for name in ("fastcore", "jesse_bridge", "mcp_app") for file in sorted((ROOT / name).rglob("*.py"))]
MODULES = [".".join(file.relative_to(ROOT).with_suffix("").parts) for file in SOURCES if ">>> " in file.read_text()]
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in (mcp_app, *(importlib.import_module(f"fastcore.{name}") for name in public_modules()))
    for name in module.__all__
    if inspect.isclass(value := inspect.unwrap(getattr(module, name))) or inspect.isfunction(value)
}


def methods_of(value):
    members = vars(value).items() if inspect.isclass(value) else ()
    members = (getattr(member, "__func__", member) for name, member in members if not name.startswith("_"))
    return list(filter(inspect.isfunction, members))


def is_only_returned(kind):
    """The example of what makes such a record stands for its own."""
    makers = [one for value in PUBLIC.values() for one in (value, *methods_of(value))]
    returned = [one.__annotations__.get("return") for one in makers if inspect.isfunction(one)]
    held = [field.type for one in makers if dataclasses.is_dataclass(one) for field in dataclasses.fields(one)]
    return bool(re.search(rf"\b{kind.__name__}\b", str([*returned, *held])))


@pytest.mark.parametrize("name", MODULES)
def test_examples_give_what_they_say(name):
    outcome = doctest.testmod(importlib.import_module(name.removesuffix(".__init__")))
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_describes_its_parameters_and_has_an_example(name):
    value = PUBLIC[name]
    text = inspect.cleandoc(value.__doc__ or "")
    assert text and not text.startswith(f"{value.__name__}(") and all(method.__doc__ for method in methods_of(value))
    if dataclasses.is_dataclass(value):  # its fields are described where they are declared
        assert ">>> " in text or is_only_returned(value)
    elif not (inspect.isclass(value) and issubclass(value, mcp_app.CodedError) and value is not mcp_app.CodedError):
        section = text.partition("Args:\n")[2].partition("\n\n")[0]
        described = ", ".join(re.findall(r"(?m)^    ([\w, ]+):", section)).replace(",", " ").split()
        assert sorted(described) == sorted(inspect.signature(value).parameters) and ">>> " in text


def test_sections_have_one_style():
    assert [file.name for file in SOURCES if re.search(r"(?m)^ +(Parameters|Examples)\n +-+$", file.read_text())] == []
