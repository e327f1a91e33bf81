from jesse_bridge.strategies.bundles import Bundle
from jesse_bridge.strategies.fingerprints import behaviour_hash


def with_module(text, name="Trend"):
    return Bundle("from .signals import PERIOD\n", name, {f"strategies/{name}/signals.py": text}).pack()


def test_an_edit_to_an_imported_module_is_another_trial():
    assert behaviour_hash(with_module("PERIOD = 14")) != behaviour_hash(with_module("PERIOD = 15"))
    assert behaviour_hash(with_module("PERIOD = 14")) == behaviour_hash(with_module("PERIOD = 14  # bars", "Copy"))
