import inspect

from fastcore.synthetic import synthetic_minutes
from jesse_bridge.strategies import catalogue


def ask_jesse(examples, candles):
    """Return each indicator's parameters by introspection, having run every example."""
    import types

    import jesse.indicators as ta

    for example in examples:
        eval(example, {"ta": ta, "self": types.SimpleNamespace(candles=candles)})
    return {
        name: [(each.name, None if each.default is each.empty else each.default) for each in parameters.values()]
        for name, function in vars(ta).items()
        if inspect.isfunction(function) and (parameters := inspect.signature(function).parameters)
    }


def test_the_catalogue_is_the_installed_jesses_and_its_examples_run(client, direct_jesse):
    entries, offset = [], 0
    while offset is not None:
        page = client.ok("get_indicators", offset=offset, limit=500)
        entries += page["indicators"]
        offset = page["next_offset"]
    ours = {entry["name"]: [(each["name"], each["default"]) for each in entry["parameters"]] for entry in entries}
    assert ours == direct_jesse.call(
        ask_jesse, [entry["example"] for entry in entries], synthetic_minutes("2024-01-01", 1)
    )
    assert [entry["name"] for entry in client.read("indicators://list")["indicators"]] == list(ours)
    assert set(" ".join(catalogue._CATEGORIES.values()).split()) <= set(ours)


def test_filters_and_single_look_ups(client):
    assert {"obv", "vwap"} <= set(volume := client.ok("get_indicators", category="volume")["names"])
    assert "rsi" not in volume
    assert client.ok("get_indicators", search="RSI")["names"][0] == "rsi"
    assert "bollinger_bands" in client.ok("get_indicators", search="bands bollinger")["names"]
    assert client.ok("get_indicators", name="MACD")["indicators"][0]["returns"] == "named tuple (macd, signal, hist)"
    assert "1: ema" in client.read("indicators://ma")["notes"]
    assert "Did you mean 'supertrend'" in client.fails("get_indicators", name="supertrnd")["message"]
