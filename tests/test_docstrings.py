"""The examples in docstrings run."""

import doctest
import importlib

import pytest

from tests.support.real_data import ROOT

SOURCES = [file for name in ("fastcore", "jesse_bridge", "mcp_app") for file in sorted((ROOT / name).rglob("*.py"))]
MODULES = [".".join(file.relative_to(ROOT).with_suffix("").parts) for file in SOURCES if ">>> " in file.read_text()]


@pytest.mark.parametrize("name", MODULES)
def test_examples_give_what_they_say(name):
    outcome = doctest.testmod(importlib.import_module(name.removesuffix(".__init__")))
    assert outcome.attempted and not outcome.failed
