"""Writes a strategy as one route of a portfolio, in plain Jesse. ``share_wallet`` does the same to its tree."""

import ast
import dataclasses
from string import Template

from fastcore.rules import NEAR_PRICE, Allotment, parse_rules
from jesse_bridge.strategies.bundles import unpack
from jesse_bridge.strategies.text import Strategy, parse_code
from jesse_bridge.writers.rules_source import write_program

_SHARING = Template('''

class $name($name):
    """The same strategy on a wallet that it shares with other symbols."""

    MAX_POSITIONS = $max_positions
    wallet_scaled_entries = wallet_skipped_entries = 0

    def should_long(self):
        return self.may_enter() and super().should_long()

    def should_short(self):
        return self.may_enter() and super().should_short()

    def may_enter(self):
$outside        holders = self.shared_vars.setdefault('position_holders', set())
        if len(holders) >= self.MAX_POSITIONS:
            holders -= {other for other in holders if not (other.is_open or other.entry_orders)}
        return len(holders) < self.MAX_POSITIONS

    def filters(self):
        return [self.wallet_can_pay, *super().filters()]

    def wallet_can_pay(self):
        orders = self.sell if self.buy is None else self.buy
        # Jesse makes an order that is near the price a market order, at the price itself.
        cost = sum(abs(qty) * max(price, min(self.price, $near * price)) for qty, price in orders)
        if not 0 < cost / self.leverage <= self.available_margin:
            self.wallet_skipped_entries += 1
            return False
        self.wallet_scaled_entries += bool(self.vars.get('is_scaled'))
        self.shared_vars['position_holders'].add(self)
        return True
''')
_LISTING_LATE = Template("""
    FIRST_BAR = $first_bar  # this symbol lists late

    def before(self):
        if self.current_candle[0] >= self.FIRST_BAR:
            super().before()

    def after(self):
        if self.current_candle[0] >= self.FIRST_BAR:
            super().after()
""")
_ENDING_EARLY = Template("""
    LAST_BAR = $last_bar  # this symbol's candles stop there

    def should_cancel_entry(self):
        return self.current_candle[0] >= self.LAST_BAR or super().should_cancel_entry()

    def update_position(self):
        if self.current_candle[0] >= self.LAST_BAR:
            self.take_profit = self.position.qty, self.price
        else:
            super().update_position()
""")


def write_portfolio_source(strategy: Strategy, allotment: Allotment) -> str:
    """Return the strategy's source with a subclass that keeps to the allotment. Rules also take their equal share."""
    bundle = unpack(strategy.source)
    name = _strategy_class(bundle.code, bundle.name)
    code = write_program(parse_rules(strategy.rules, allotment.max_positions), name) if strategy.rules else bundle.code
    limits = [
        (_LISTING_LATE, "self.current_candle[0] < self.FIRST_BAR", allotment.first_bar),
        (_ENDING_EARLY, "self.current_candle[0] >= self.LAST_BAR", allotment.last_bar),
    ]
    limits = [limit for limit in limits if limit[2] is not None]
    fields = dataclasses.asdict(allotment) | {"name": name, "near": NEAR_PRICE}
    outside = "".join(f"        if {test}:\n            return False\n" for _, test, _ in limits)
    code = code.rstrip("\n") + "\n" + _SHARING.substitute(fields, outside=outside)
    code += "".join(template.substitute(fields) for template, _, _ in limits)
    return dataclasses.replace(bundle, code=code).pack() if strategy.source != bundle.code else code


def _strategy_class(code: str, folder: str) -> str:
    """Name the class that Jesse would load: the one named as its folder, or else the last that extends Strategy."""
    classes = [node for node in parse_code(code).body if isinstance(node, ast.ClassDef) and node.bases]
    strategies = ["Strategy"]
    for node in classes:
        if any(ast.unparse(base).rpartition(".")[2] in strategies for base in node.bases):
            strategies.append(node.name)
    names = strategies[1:] or [node.name for node in classes]  # its base may come from another module
    return folder if folder in names or not names else names[-1]
