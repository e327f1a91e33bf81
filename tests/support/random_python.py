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
