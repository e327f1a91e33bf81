"""Hashes of strategy code that ignore how it is spelled. Both are stored, so their recipe must never change."""

import ast
import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache

from fastcore.syntax import parse_python
from jesse_bridge.strategies.bundles import unpack

# Jesse calls or reads these by name, so they are not the author's to rename.
_JESSE_NAMES = re.compile(
    r"(should|go|on)_\w+|update_position|before|after|filters|hyperparameters|dna|(before_)?terminate|__\w+__"
    r"|buy|sell|stop_loss|take_profit|vars|hp|shared_vars"
)


@lru_cache(maxsize=256)
def behaviour_hash(source: str) -> str:
    """The same for code that differs only in comments, layout and the names that it defines."""
    bundle = unpack(source)  # to the parser, the project modules that it imports are a comment
    own = _hash(bundle.code, keep_values=True)
    imported = sorted(_hash(text, keep_values=True) for text in bundle.modules.values())
    return _digest(" ".join([own, *imported])) if imported else own


@lru_cache(maxsize=256)
def shape_hash(source: str) -> str:
    """The same for code that also differs in its numbers, labels and imports."""
    return _hash(source, keep_values=False)


def _hash(source: str, keep_values: bool) -> str:
    try:
        tree = parse_python(source)
        text = " ".join(_tokens(tree, _own_names(tree), {}, keep_values))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        text = source
    return _digest(text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _own_names(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
                names.add(name)
            case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()):
                names.add(name)
    return {name for name in names if not _JESSE_NAMES.fullmatch(name)}


def _tokens(node: ast.AST, own: set[str], aliases: dict[str, int], keep_values: bool) -> Iterator[str]:
    """Spell a tree without ``ast.dump``, whose text differs between Python versions."""

    def spelled(name: str) -> str:
        return f"#{aliases.setdefault(name, len(aliases))}" if name in own else name

    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            return
        case ast.Import() | ast.ImportFrom() if not keep_values:
            return
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant()) if not keep_values:
            yield "number"
            return
        case ast.Constant(value=value):
            if keep_values or value is None or isinstance(value, bool):
                yield ascii(value)
            else:
                yield "number" if isinstance(value, int | float) else "text"
            return
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            yield spelled(name)
        case ast.Attribute(attr=name) | ast.alias(name=name) | ast.ImportFrom(module=str(name)):
            yield name  # `ta.ema` keeps its meaning beside a property of the author's called `ema`
        case ast.keyword(arg=str(name)):
            yield name
        case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
            yield spelled(name)
    yield f"{type(node).__name__}("
    for field, value in ast.iter_fields(node):
        children = [child for child in (value if isinstance(value, list) else [value]) if isinstance(child, ast.AST)]
        if children and field not in ("annotation", "returns", "ctx"):
            yield field
            for child in children:
                yield from _tokens(child, own, aliases, keep_values)
    yield ")"
