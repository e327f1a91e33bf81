"""Hooks that Jesse has renamed, merged or given more arguments."""

import libcst as cst

from jesse_bridge.strategies.porting._rewriter import Rewriter, text_of
from jesse_bridge.strategies.porting.history import EXIT_HOOKS, HOOK_PARAMETERS, RENAMED_HOOKS, ROUTE_EXIT_HOOKS


class Hooks(Rewriter):
    def leave_FunctionDef(self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef) -> cst.FunctionDef:
        if not self.in_subclass or not isinstance(self.scopes[-1], cst.ClassDef):
            return updated_node
        name, parameters = original_node.name.value, updated_node.params
        if self._is_renamed(name):
            new, caution = RENAMED_HOOKS[name]
            self.note(original_node.name, f"{name}() becomes {new}().", caution)
            return updated_node.with_changes(name=cst.Name(new))
        if name in RENAMED_HOOKS and name not in self.read_on_self:
            self.leave_to_author(
                original_node.name, f"nothing calls {name}(). Merge it into {RENAMED_HOOKS[name][0]}()."
            )
        if name in ROUTE_EXIT_HOOKS:
            self.leave_to_author(original_node.name, f"Jesse calls on_route_close_position() in place of {name}().")
        missing = HOOK_PARAMETERS.get(name, ())[len(parameters.params) - 1 :]
        if not missing or not parameters.params or isinstance(parameters.star_arg, cst.Param):
            return updated_node
        self.note(original_node.name, f"{name}() now also takes {' and '.join(missing)}.")
        # The author's own calls of the hook do not pass them.
        optional = name in self.read_on_self or parameters.params[-1].default
        added = cst.parse_expression(f"lambda {', '.join(each + '=None' * bool(optional) for each in missing)}: 0")
        extended = [*parameters.params, *cst.ensure_type(added, cst.Lambda).params.params]
        return updated_node.with_changes(params=parameters.with_changes(params=extended))

    def leave_ClassDef(self, original_node: cst.ClassDef, updated_node: cst.ClassDef) -> cst.ClassDef:
        methods = {each.name.value: each for each in original_node.body.body if isinstance(each, cst.FunctionDef)}
        exits = {name: methods[name] for name in EXIT_HOOKS if name in methods and name not in self.read_on_self}
        if not exits or not original_node.bases:
            return updated_node
        if "on_close_position" in methods:
            for name, method in exits.items():
                advice = f"Call it from on_close_position() when order.{EXIT_HOOKS[name]}, or remove it."
                self.leave_to_author(method.name, f"Jesse no longer calls {name}(). {advice}")
            return updated_node
        lines = ["def on_close_position(self, order, closed_trade):"]
        if [text_of(base.value) for base in original_node.bases] != ["Strategy"]:
            lines.append("    super().on_close_position(order, closed_trade)")
        for name, method in exits.items():
            argument = "order" * (len(method.params.params) > 1)
            lines += [f"    if order.{EXIT_HOOKS[name]}:", f"        self.{name}({argument})"]
            self.note(
                method.name,
                f"A new on_close_position() calls {name}(), which Jesse no longer does.",
                "liquidate() counts as a stop at a loss, and as a target at a profit.",
            )
        dispatcher = cst.parse_statement("\n".join(lines)).with_changes(leading_lines=[cst.EmptyLine(indent=False)])
        return updated_node.with_changes(
            body=updated_node.body.with_changes(body=[*updated_node.body.body, dispatcher])
        )

    def hook_reference(self, node: cst.Attribute) -> cst.Attribute:
        name = node.attr.value
        if self._is_renamed(name) and text_of(node.value).startswith(("self", "super(")):
            return node.with_changes(attr=cst.Name(RENAMED_HOOKS[name][0]))
        return node

    def inherited_call(self, call: cst.Call) -> cst.Call:
        """Pass a hook's new arguments on to the same hook of the base class."""
        method = self.scopes[-1] if self.scopes else None
        if not isinstance(method, cst.FunctionDef) or text_of(call.func) != f"super().{method.name.value}":
            return call
        missing = HOOK_PARAMETERS.get(method.name.value, ())[len(method.params.params) - 1 :]
        if isinstance(method.params.star_arg, cst.Param) or any(each.keyword or each.star for each in call.args):
            return call
        return call.with_changes(args=[*call.args, *(cst.Arg(cst.Name(name)) for name in missing)])

    def _is_renamed(self, name: str) -> bool:
        """A prepare() that the author calls is a helper that only shares the old hook's name."""
        if name not in RENAMED_HOOKS or name not in self.defined or RENAMED_HOOKS[name][0] in self.defined:
            return False
        return name != "prepare" or name not in self.read_on_self
