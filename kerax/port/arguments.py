"""Carrying the arguments of a TensorFlow call over to its kerax counterpart."""

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any

import libcst as cst
from libcst import matchers as m
from libcst.helpers import parse_template_expression

from kerax.port import advice, names
from kerax.port.advice import Unportable
from kerax.port.source import Source, code_of

Spell = Callable[[str], str]


def _require_comments(before: cst.CSTNode, *after: cst.CSTNode) -> None:
    if len(m.findall(before, m.Comment())) > sum(len(m.findall(n, m.Comment())) for n in after):
        raise Unportable("a comment inside this call would be lost. Move it out and port again.")


def fill(
    template: str, replaced: cst.CSTNode, spell: Spell, **values: cst.BaseExpression
) -> cst.BaseExpression:
    """The expression `template`, with `values` in its braces."""
    _require_comments(replaced, *values.values())
    for name, value in values.items():
        is_plain = re.fullmatch(r"[\w.]+", code_of(value))
        if template.count(f"{{{name}}}") > 1 and not is_plain:
            raise Unportable(f"the port reads {name} twice. Put it in a variable and port again.")
    return parse_template_expression(spell(template), cst.PartialParserConfig(), **values)


class Arguments:
    """The arguments of a call by TensorFlow's names for them.

    `signature` has TensorFlow's parameters in order. `axis=0` is a default that kerax must be told,
    `-seed` has no counterpart, `~jit_compile` makes no difference in kerax, and `*` takes the rest.
    """

    def __init__(self, source: Source, original: cst.Call, call: cst.Call, signature: str) -> None:
        self.source, self.original, self.call = source, original, call
        parsed = re.findall(r"([-~]?)(\w+|\*)(?:=([^,]+))?", signature)
        self.order = [name for _, name, _ in parsed]
        self.defaults = {name: default for _, name, default in parsed if default}
        self.given: dict[str, cst.Arg] = {}
        marks = {"name": "~"} | {name: mark for mark, name, _ in parsed}
        for position, argument in enumerate(() if "*" in marks else call.args):
            name = argument.keyword.value if argument.keyword else self._name_at(position)
            if argument.star:
                raise Unportable("* hides its arguments. Write them out and port again.")
            code, mark = code_of(argument.value), marks.get(name, "-")
            if mark == "~" or code == "None" or (code == "False" and name in marks and mark):
                continue
            if mark:
                remedy = advice.SEED if name == "seed" else "Remove it, or port the call by hand."
                raise Unportable(f"the argument {name}={code} has no counterpart. {remedy}")
            self.given[name] = argument

    def _name_at(self, position: int) -> str:
        return self.order[position] if position < len(self.order) else f"#{position + 1}"

    def code(self, name: str) -> str:
        return code_of(self.given[name].value) if name in self.given else ""

    def take_literal(self, name: str, default: object = None) -> Any:
        """The value of an argument that decides what the call becomes, and is not passed on."""
        code = self.code(name)
        if self.given.pop(name, None) is None:
            return default
        try:
            return ast.literal_eval(code)
        except (ValueError, SyntaxError, TypeError):
            raise Unportable(
                f"the port depends on the value of {name}={code}. Write the value out and port "
                "again, or port the call by hand."
            ) from None

    def apply(self, target: str, spell: Spell) -> cst.BaseExpression:
        """The new call. `target` is a function's name, or an expression with `{parameters}`."""
        if "{" not in target:
            call = self.call if "*" in self.order else self._renamed(target)
            return call.with_changes(func=cst.parse_expression(spell(target)), lpar=(), rpar=())
        values = {name: cst.parse_expression(code) for name, code in self.defaults.items()}
        values = {name: value for name, value in values.items() if f"{{{name}}}" in target}
        values |= {name: argument.value for name, argument in self.given.items()}
        if odd := set(re.findall(r"\{(\w+)\}", target)) ^ set(values):
            raise Unportable(f"it cannot be ported with {min(odd)} as it is. Port it by hand.")
        return fill(target, self.call, spell, **values)

    def _renamed(self, target: str) -> cst.Call:
        function = names.exported(re.sub(r"^ops\.", "kerax.ops.", target))
        assert callable(function)
        parameters = list(inspect.signature(function).parameters)
        absent = {n: code for n, code in self.defaults.items() if n not in self.given}
        added = {name: cst.Arg(cst.parse_expression(code)) for name, code in absent.items()}
        arguments: list[cst.Arg] = []
        for name, argument in (self.given | added).items():
            new = name if name in parameters else parameters[self.order.index(name)]
            is_in_place = parameters.index(new) == len(arguments) and name not in added
            if argument.keyword:
                argument = argument.with_changes(keyword=cst.Name(new))
            elif not is_in_place or any(earlier.keyword for earlier in arguments):
                equal = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
                argument = argument.with_changes(keyword=cst.Name(new), equal=equal)
            arguments.append(argument)
        call = self.call.with_changes(args=self._with_same_ending(arguments))
        _require_comments(self.call, call)
        return call

    def _with_same_ending(self, arguments: list[cst.Arg]) -> list[cst.Arg]:
        """Moves what stood before the closing bracket to the argument that is now the last."""
        if not arguments or not self.call.args:
            return arguments
        last, plain = self.call.args[-1], cst.Arg(cst.Name("_"))

        def ending_like(argument: cst.Arg, model: cst.Arg) -> cst.Arg:
            space = model.whitespace_after_arg
            return argument.with_changes(comma=model.comma, whitespace_after_arg=space)

        first = [ending_like(a, plain) if a.value is last.value else a for a in arguments[:-1]]
        return [*first, ending_like(arguments[-1], last)]
