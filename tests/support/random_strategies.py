"""Seeded random strategies: rules, and programs that use the hooks and order levels which rules cannot reach."""

from fastcore.tree import (
    Assign,
    Candle,
    Const,
    If,
    Indicator,
    Lag,
    Liquidate,
    Program,
    Property,
    Return,
    SetOrders,
    State,
    apply,
)

AVERAGES = ("sma", "ema", "wma", "dema", "tema", "kama")


def _signal(random, up, higher):
    above, crossed = (">", "crossed_above") if up else ("<", "crossed_below")
    band, edge = ("upperband", "high") if up else ("lowerband", "low")
    period = random.randint(5, 20)
    return random.choice([
        f"f {above} s",
        f"{crossed}(f, s)",
        f"{crossed}(close, sma({period}))",
        f"rsi({period}) {above} {random.randint(40, 60)}",
        f"macd(6, 13, 5).hist {above} 0 and adx({period // 2 + 2}) > 15",
        f"{edge} {above} bollinger_bands({period}, 1, 1).{band}",
        f"{edge} {above} donchian({period}).{band}[1]",
        f"close {above} keltner({period}, 0.5).{band}",
        f"stoch({period}).k {above} 55.55 or cci({period}) {above} {101 if up else -101}",
        f"willr({period}) {above} -47.77 and mfi({period}) {above} 45.5",
        f"roc({period}) {above} 0.011 and stddev({period}) > 0",
        f"zscore({period}) {above} 0.3",
        f"close {above} supertrend({period}, 2).trend",
        f"close {above} close[fast] and not 3 <= hour < 6",
        f"(close {above} open) + (f {above} f[2]) + (weekday != 2) >= 2",
        f"(high if volume > volume[1] * 1.001 else low) {above} max(f, s)",
        f"close {above} ema(8, timeframe='{higher}')",
        f"{crossed}(rsi(6, timeframe='{higher}'), 50.5)",
    ])  # fmt: skip


def _side(random, is_long, higher):
    ahead, behind = ("+", "-") if is_long else ("-", "+")

    def distance():
        return random.choice([f"{random.uniform(0.05, 3):.3f} * vol", "width * vol", "0.0001 * close", "0.05 * close"])

    optional = {
        "exit": random.choice([_signal(random, not is_long, higher), f"bars_held >= {random.randint(1, 12)}"]),
        "stop_loss": random.choice([f"entry_price {behind} {distance()}"] * 4 + ["s"]),
        "take_profit": f"entry_price {ahead} {distance()}",
        "trailing_stop": f"{random.choice(['close', 'low', 'f'])} {behind} {distance()}",
        "price": f"close {random.choice('+-')} {random.choice([0.01, 0.1, 0.3, 1])} * vol",
    }
    chances = {"exit": 0.55, "stop_loss": 0.65, "take_profit": 0.65, "trailing_stop": 0.3, "price": 0.4}
    side = {key: text for key, text in optional.items() if random.random() < chances[key]}
    if "price" in side and random.random() < 0.4:
        side["cancel"] = _signal(random, not is_long, higher)
    return {"entry": _signal(random, is_long, higher), **side}


def random_rules(random, account, higher):
    spot = account.exchange_type == "spot"
    sides = (
        ["long"] if spot and random.random() < 0.95 else random.choice([["long"], ["short"], *[["long", "short"]] * 3])
    )
    exposure = random.choice([0.1, 0.3, 0.5, 0.9, 0.995]) * account.leverage
    return {
        "parameters": {
            "fast": {"type": "int", "min": 2, "max": 12, "default": random.randint(2, 12)},
            "width": {"type": "float", "min": 0.2, "max": 4, "default": round(random.uniform(0.2, 4), 2)},
            "source": {"type": "categorical", "options": ["close", "hl2"], "default": random.choice(["close", "hl2"])},
        },
        "indicators": {
            "f": f"{random.choice(AVERAGES)}(fast, source_type=source)",
            "s": f"{random.choice(AVERAGES)}({random.randint(13, 28)})",
            "vol": "atr(14) + 0.0002 * close",
        },
        **{side: _side(random, side == "long", higher) for side in sides},
        "qty": random.choice([
            f"size_to_qty({exposure} * balance, entry_price)",
            f"size_to_qty({exposure} * available_margin, entry_price, precision=6, fee_rate=fee_rate)",
            "risk_to_qty(0.9 * balance, 0.5, entry_price, entry_price - 2 * vol, fee_rate=fee_rate)",
            f"{exposure} * balance / close",
        ]),
    }  # fmt: skip


def _times(value, factor):
    return apply("mul", value, factor if not isinstance(factor, float | int) else Const(factor))


def random_program(random, account, higher):
    """Scaled entries and exits, pyramiding, state, filters, and indicators read while a bar is forming."""
    spot = account.exchange_type == "spot"
    close, held, entry = Candle("close"), apply("abs", Property("position_qty")), Property("entry_price")
    average = Indicator(
        "ema", (("period", Const(random.randint(4, 15))),), timeframe=random.choice([None, None, higher])
    )
    vol = apply("add", Indicator("atr", (("period", Const(9)),)), _times(close, 0.0003))
    if random.random() < 0.4:
        vol = apply("add", vol, _times(apply("sub", Candle("high"), Candle("low")), 0.2))
    unit = apply("size_to_qty", _times(Property("balance"), 0.11 * account.leverage), close, Const(4), Const(0))

    def away(start, sign, low, high):
        return apply("add", start, _times(vol, sign * random.uniform(low, high)))

    def chance(share, *statements):
        return statements if random.random() < share else ()

    def scaled(kind, qty, start, sign, whole=False):
        shares = random.choice([(1,), (0.5, 0.5), (0.3, 0.3, 0.4), (0.4, 1)] if not spot else [(1,), (0.5, 0.25)])
        shares = (1,) if whole else shares
        return SetOrders(kind, tuple((_times(qty, share), away(start, sign, 0.2, 2.5)) for share in shares))

    exits_with_entry = not spot and random.random() < 0.5
    by_side = {}
    for sign, kind in ((1, "buy"), (-1, "sell")):
        prices = random.choice([[close], [away(close, -sign, -0.5, 0.5)], [close, away(close, -sign, 0.2, 1)]])
        qty = _times(unit, len(prices))
        # A waiting entry may fill beyond several exits, which then tie, and Jesse breaks ties at random.
        whole = prices[0] is not close
        planned = (scaled("stop_loss", qty, close, -sign, whole), scaled("take_profit", qty, close, sign, whole))
        placed = (scaled("stop_loss", held, entry, -sign), scaled("take_profit", held, close, sign))
        gained = apply("gt", Property("position_pnl_percentage"), Const(0.1 * account.leverage))
        few = apply("lt", Property("increased_count"), Const(3))
        by_side[sign] = {
            "go": (SetOrders(kind, tuple((unit, price) for price in prices)), *(planned if exits_with_entry else ())),
            "on_open_position": () if exits_with_entry else placed,
            "on_increased_position": chance(0.7, *placed),
            "on_reduced_position": chance(0.6, SetOrders("stop_loss", ((held, away(entry, -sign, 0.05, 0.3)),))),
            "update_position": (
                *chance(0.4, If(apply("and", gained, few), (SetOrders(kind, ((unit, close),)),))),
                *chance(0.5, If(apply("lt" if sign > 0 else "gt", close, Lag(average, Const(2))), (Liquidate(),))),
            ),
        }
    losses, rested = State("losses"), apply("sub", Property("index"), Property("last_trade_index"))
    lost = apply("or", apply("lt", Property("trade_pnl"), Const(0)), Property("order_is_stop_loss"))
    hooks = {
        "should_long": (Return(apply("gt", close, _times(average, 1.0002))),),
        "should_short": (Return(apply("lt", close, _times(average, 0 if spot else 0.9998))),),
        "go_long": by_side[1].pop("go"),
        "go_short": by_side[-1].pop("go"),
        **{name: (If(Property("is_long"), block, by_side[-1][name]),) for name, block in by_side[1].items()},
        "on_close_position": (
            If(lost, (Assign(losses, apply("add", losses, Const(1))),), (Assign(losses, Const(0)),)),
        ),
        "filters": (Return(apply("ge", rested, apply("min", losses, Const(4)))),),
        "should_cancel_entry": (
            Return(apply("eq", apply("mod", Property("index"), Const(random.randint(1, 3))), Const(0))),
        ),
    }
    return Program(hooks, state={"losses": Const(0)})
