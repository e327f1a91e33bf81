"""Seeded Python for the translator: programs that make sense, and real ones with random damage."""

import ast
import copy
from random import Random

NUMBERS = (
    "1", "0", "2.5", "-3", "n", "self.index % 4", "c[-1] - o[-1]", "float(h[-2] - l[-2])", "int(up)", "c[-n] / c[-1]",
    "np.max(h[-n:]) - c[-1]", "(c - o)[-3:].mean()", "ta.rsi(self.candles, n)", "self.vars.get('memo', 1)",
    "self.tracker.total", "len(found)", "sum(found)", "x", "y",
)  # fmt: skip


class RandomBody:
    """Writes the body of a probe from nested branches, loops, exceptions, None, lists and state."""

    def __init__(self, seed):
        self.random = Random(seed)

    def write(self):
        body = ["x, y, maybe, found = 1, c[-1] - o[-2], None, []", *self.block(3, in_loop=False)]
        return "\n".join([*body, "return x + y + len(found) + (maybe or 0)"])

    def number(self, depth=2):
        if not depth or self.random.random() < 0.3:
            return f"({self.random.choice(NUMBERS)})"
        a, b = self.number(depth - 1), self.number(depth - 1)
        return self.random.choice([
            f"({a} + {b})", f"({a} - {b})", f"({a} * 0.5)", f"min({a}, {b})", f"max({a}, {b})", f"abs({a})",
            f"({a} if {self.test(depth - 1)} else {b})", f"({a} or {b})", f"({a} and {b})", f"({a} % 5)",
            f"self.tracker.add({self.random.choice('12')})", f"(found[-1] if found else {a})",
            f"(maybe if maybe is not None else {a})", f"({a}, {b})[self.index % 2]",
        ])  # fmt: skip

    def test(self, depth=1):
        simple = ["up", "maybe is None", "self.index % 3 == 0", "found", "v[-1] > v[-2]", "self.kept"]
        if not depth or self.random.random() < 0.3:
            return self.random.choice(simple)
        a, b = self.test(depth - 1), self.test(depth - 1)
        compared = f"{self.number(depth - 1)} {self.random.choice(['<', '>=', '!='])} {self.number(depth - 1)}"
        return self.random.choice([compared, compared, f"({a} and {b})", f"({a} or not {b})"])

    def block(self, depth, in_loop):
        return [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        def inner(loop=in_loop):
            return [f"    {line}" for line in self.block(depth - 1, loop)]

        kind = self.random.randrange(12 if depth else 6)
        if kind < 5:
            return [self.random.choice([
                f"x = {self.number()}", f"y += {self.number()}", f"maybe = {self.number(1)} if {self.test()} else None",
                f"self.vars['memo'] = {self.number()} % 7", f"found.append({self.number(1)})",
                f"self.kept = {{'at': {self.number(1)} % 7}} if {self.test()} else None",
                "x = self.kept['at'] if self.kept else x",
            ])]  # fmt: skip
        if kind == 5:
            leave = self.random.choice([f"return {self.number()}", *(["break", "continue"] * 2 if in_loop else [])])
            return [f"if {self.test()}:", f"    {leave}"]
        if kind < 9:
            return [f"if {self.test(2)}:", *inner(), *(["else:", *inner()] if kind == 6 else [])]
        if kind < 11:
            counts = self.random.choice(["3", "2", "1, n // 3", "30"])
            ending = ["else:", *inner()] if self.random.random() < 0.3 else []
            return [f"for i{depth} in range({counts}):", f"    y += v[-1 - i{depth}] % 3", *inner(True), *ending]
        risky = self.random.choice(["maybe + 1", "1 / (self.index % 3)", "found[0]", "self.kept['at']"])
        handler = ["except (TypeError, ZeroDivisionError, IndexError):", "    x, y, maybe = 2, 3, None"]
        return ["try:", *inner(), f"    x = {risky}", *inner(), *handler]


def damaged(source, donors, seed):
    """Swap one to three of a source's expressions or statements for some from ``donors``, which are parsed."""
    random, tree = Random(seed), ast.parse(source)
    for _ in range(random.randint(1, 3)):
        kind = random.choice([ast.expr, ast.expr, ast.stmt])
        old, new = (
            random.choice([node for node in ast.walk(one) if isinstance(node, kind)])
            for one in (tree, random.choice(donors))
        )
        new = copy.deepcopy(new)

        class Swap(ast.NodeTransformer):
            def visit(self, node):
                if isinstance(node, ast.JoinedStr):  # its parts can be nothing else
                    return node
                return new if node is old else self.generic_visit(node)  # noqa: B023

        tree = Swap().visit(tree)
    return ast.unparse(tree)


class RandomLists:
    """Writes a probe that changes a kept list of levels and one of records, and then searches them."""

    def __init__(self, seed):
        self.random = Random(seed)

    def write(self):
        start = ["levels, zones = self.seen, self.vars.setdefault('zones', [])", "x, picked = 0.5, []"]
        feed = ["levels.append(self.close)", f"zones.append({self.zone()})"]
        body = [line for _ in range(self.random.randint(3, 6)) for line in self.statement()]
        weigh = "sum((i + 1) * level for i, level in enumerate(levels)) + sum(z['hits'] * z['price'] for z in zones)"
        return "\n".join([*start, *feed, *body, f"return x + len(picked) + ({weigh}) / 1000"])

    def price(self):
        return self.random.choice(["self.high", "self.low", "o[-1]", "c[-2]", "h[-n]", "round(float(self.close), -2)"])

    def zone(self):
        return f"{{'price': {self.price()}, 'hits': 0, 'side': 'up' if up else 'down'}}"

    def test(self, price):
        near = f"abs({price} - {self.price()}) < {self.random.choice([60, 300])}"
        return self.random.choice([near, f"{price} < {self.price()}", f"{price} >= {self.price()}"])

    def statement(self):
        choice = self.random.choice
        place, level, zone = choice(["0", "-1", "len(levels) // 2"]), self.test("level"), self.test("zone['price']")
        some = choice(["zones", "zones[-3:]", "reversed(zones)", "zones[:]", "zones[:-1]"])
        act = choice([
            "zone['hits'] += 1", "zone['price'] = self.close", "picked.append(zone)", "x += zone['hits']",
            "self.kept = zone", "zone['side'] = 'spent'", "levels.append(zone['price']); break",
        ])  # fmt: skip
        lines = choice([
            [f"levels.append({self.price()})"], [f"levels.insert({place}, {self.price()})"],
            ["if levels:", f"    x += levels.pop({place})"], ["if levels:", f"    levels[{place}] += 1"],
            [f"levels[:] = [level for level in levels if {level}]"], ["del levels[:-n]"],
            [f"self.seen = levels = [level for level in levels if {level}][-n:]"],
            [f"levels.sort(reverse={choice(['True', 'False'])})"], ["levels.reverse()"],
            ["for level in list(levels):", f"    if {level}:", "        levels.remove(level)"],
            ["while len(levels) > n:", "    levels.pop(0)"],
            [f"x += next((level for level in levels if {level}), 0)"],
            [f"x += {choice(['max', 'min', 'np.mean', 'np.median', 'np.std'])}(levels[-4:]) if levels else 0"],
            *[[f"for zone in {some}:", f"    if {zone}:", f"        {act}"]] * 5,
            [f"self.vars['zones'] = zones = [zone for zone in zones if zone['hits'] < 2 and {zone}]"],
            ["zones.sort(key=lambda zone: (zone['hits'], -zone['price']))"], ["if len(zones) > 4:", "    zones.pop(1)"],
            ["if self.kept:", "    self.kept['hits'] += 1"], ["for zone in picked:", "    zone['hits'] -= 1"],
            ["x += min(zones, key=lambda zone: abs(zone['price'] - self.close))['hits'] if zones else 0"],
            ["x += len([zone for zone in zones if zone['side'] == 'up'])"],
        ])  # fmt: skip
        condition = choice([None, None, "up", "self.index % 3 == 0"])
        return [f"if {condition}:", *(f"    {line}" for line in lines)] if condition else lines


class RandomArrays:
    """Writes a probe that derives arrays from one another, over the whole history or a slice of it."""

    def __init__(self, seed):
        self.random, self.names = Random(seed), ["c", "o", "v"]

    def write(self):
        recent = self.random.choice(["", "", "", "[-long:]", "[-20:]", "[:-1]", "[3:]"])
        lines = [f"c, o, v = c{recent} / 100, o{recent} / 100, v{recent}"]
        for name in ("a", "b", "d")[: self.random.randint(2, 3)]:
            lines += self.derived(name)
            self.names += [name] * 3
        return "\n".join([*lines, f"return {self.number(name)} + {self.number(self.random.choice(self.names))}"])

    def derived(self, new):
        choice = self.random.choice
        x, y, back = choice(self.names), choice(self.names), choice(["1", "2", "n"])
        turn = choice([
            f"0.7 * {new}[i - 1] + 0.3 * {x}[i]", f"max({new}[i - {back}], {x}[i]) if c[i] > o[i] else {y}[i - 1]",
            f"np.mean({x}[i - {back} : i + 1])", f"{x}[i] - {y}[-1]",
            f"{new}[i - 1] + (1 if {x}[i] > {x}[i - 1] else -1)",
        ])  # fmt: skip
        start = choice(["np.zeros(len(c))", f"{x}.copy()", f"np.full_like(c, {x}[0])", "np.ones(c.shape)"])
        series = f"pd.Series({x})"
        rows, cell = choice(["np.ones((len(c), 2))", f"np.column_stack(({y}, c, o))"]), choice([", ", "]["])
        return choice([
            *[[f"{new} = {start}", f"for i in range({back}, len(c)):", f"    {new}[i] = {turn}"]] * 5,
            *[[f"rows = {rows}", f"rows[:, 1] = {x}", f"for i in range({back}, len(c)):",
               f"    rows[i{cell}0] = (rows[i - {back}, 0] + rows[i - 1][1] + rows[i].sum()) / 4",
               f"{new} = rows[:, 0].copy()"]] * 2,
            [f"{new} = [{x}[0]]", f"for value in {x}[1:]:", f"    {new}.append(({new}[-1] + value) / 2)",
             f"{new} = np.array({new})"],
            [f"{new} = {x} - {y}", f"{new}[c > o] = 0"], [f"{new} = {x} * 2", f"{new}[:{back}] = 1"],
            [f"{new} = np.roll({x}, 1)", f"{new}[0] = {x}[0]"], [f"{new} = np.diff({x}, prepend={x}[0])"],
            [f"{new} = np.concatenate(([0.0], {x}[1:] - {y}[:-1]))"], [f"{new} = np.where(c > o, {x}, -{y})"],
            [f"{new} = np.cumsum({x}) / 50"], [f"{new} = np.maximum.accumulate({x}) - {x}"],
            [f"{new} = {x} - {x}.mean()"], [f"{new} = ta.ema({x}, 3, sequential=True)"],
            [f"{new} = {series}.rolling(n, min_periods=1).{choice(['mean', 'max', 'sum'])}().values.copy()"],
            [f"{new} = {series}.rolling(3).{choice(['mean', 'min'])}().fillna(0).to_numpy()"],
            [f"{new} = {series}.ewm(span=n, adjust={choice(['True', 'False'])}).mean().values"],
        ])  # fmt: skip

    def number(self, x):
        return self.random.choice([
            f"{x}[-1]", f"{x}[-n]", f"{x}[1]", f"{x}[-n:].mean()", f"{x}.max()", f"np.sum({x}) / 50",
            f"{x}[c >= o][-1]", f"{x}[np.argmax(v[-5:]) - 5]", f"np.median({x}[-5:])",
        ])  # fmt: skip
