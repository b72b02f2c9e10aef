"""Conditions on a row, such as `abs(TS - (Fat + SNF)) <= 0.5`.

Python's parser reads the text, and only the arithmetic below is ever built from its tree.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from pyedge.arrays import Floats, Mask
from pyedge.categories import UNSEEN, codes_of
from pyedge.errors import InputError
from pyedge.files.table import listed, loose_key, spellings
from pyedge.schema import Schema

MAX_LENGTH, MAX_DEPTH = 1000, 100

_Term = Callable[[Floats], Any]
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, Any] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_FUNCTIONS = {"abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp}
_PAIRWISE = {"min": np.minimum, "max": np.maximum}
_SYMBOLS = {"≤": "<=", "≥": ">=", "≠": "!=", "\u2212": "-", "^": "**", "\n": " "}
_QUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")
_ALLOWED = (
    "Use inputs, numbers, + - * / **, comparisons, and, or, not, "
    f"{', '.join([*_FUNCTIONS, *_PAIRWISE])}; put a name with spaces in `backticks`."
)


@dataclass(frozen=True)
class Rule:
    text: str
    _condition: _Term

    @classmethod
    def parse(cls, text: str, schema: Schema) -> "Rule":
        if len(text) > MAX_LENGTH:
            raise InputError(f"a rule may have {MAX_LENGTH:,} characters. Split it into several.")
        names: dict[str, str] = {}
        parts = _QUOTED.split(text)
        for index, part in enumerate(parts):
            if index % 2 == 0:
                parts[index] = part.translate(str.maketrans(_SYMBOLS))
            elif part.startswith("`"):
                names[f"_quoted{index}"], parts[index] = part[1:-1], f" _quoted{index} "
        try:
            tree = ast.parse("".join(parts).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"the rule {text!r} cannot be read. {_ALLOWED}") from error
        return cls(text, _Compiler(text, schema, names).condition(tree, 0))

    def holds(self, rows: Floats) -> Mask:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._condition(rows.astype(float)), len(rows))


@dataclass(frozen=True)
class _Compiler:
    text: str
    schema: Schema
    quoted: dict[str, str]

    def condition(self, node: ast.expr, depth: int) -> _Term:
        self._require(depth < MAX_DEPTH, "is nested too deeply. Split it into several.")
        match node:
            case ast.BoolOp(op, values):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return _folded(join, [self.condition(value, depth + 1) for value in values])
            case ast.UnaryOp(ast.Not(), operand):
                return _applied(np.logical_not, self.condition(operand, depth + 1))
            case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                links = zip(ops, pairwise([left, *others]), strict=True)
                return _folded(np.logical_and, [self._link(op, *ends, depth) for op, ends in links])
        raise self._error(f"is not a condition, such as Fat > 0. {_ALLOWED}")

    def number(self, node: ast.expr, depth: int) -> _Term:
        self._require(depth < MAX_DEPTH, "is nested too deeply. Split it into several.")
        match node:
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e300:
                return lambda _: float(value)
            case ast.Name():
                name, place = self._column(node)
                self._require(
                    name not in self.schema.categories,
                    f'computes with {name}, which is text. Compare it, as in {name} == "A".',
                )
                return lambda rows: rows[:, place]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                terms = (self.number(side, depth + 1) for side in (left, right))
                return _applied(_OPERATORS[type(op)], *terms)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _applied(_OPERATORS[type(sign)], self.number(operand, depth + 1))
            case ast.Call(ast.Name(name), [only], []) if name in _FUNCTIONS:
                return _applied(_FUNCTIONS[name], self.number(only, depth + 1))
            case ast.Call(ast.Name(name), [_, _, *_] as several, []) if name in _PAIRWISE:
                return _folded(_PAIRWISE[name], [self.number(one, depth + 1) for one in several])
        raise self._error(f"holds something that a rule cannot. {_ALLOWED}")

    def _link(self, op: ast.cmpop, left: ast.expr, right: ast.expr, depth: int) -> _Term:
        compare = _COMPARISONS[type(op)]
        match left, op, right:
            case (ast.Name() as column, ast.Eq() | ast.NotEq(), ast.Constant(str(text))) | (
                ast.Constant(str(text)),
                ast.Eq() | ast.NotEq(),
                ast.Name() as column,
            ):
                name, place = self._column(column)
                known = self.schema.categories.get(name, ())
                code = codes_of([text], known)[0]
                self._require(
                    code > UNSEEN,
                    f"names {text!r}, which {name} never is. Use {listed(known) or 'a number'}.",
                )
                return lambda rows: compare(rows[:, place], code)
        return _applied(compare, self.number(left, depth + 1), self.number(right, depth + 1))

    def _column(self, node: ast.Name) -> tuple[str, int]:
        written, inputs = self.quoted.get(node.id, node.id), self.schema.inputs
        found = [name for name in inputs if name == written]
        found = found or [name for name in inputs if loose_key(written) in spellings(name)]
        self._require(
            len(found) == 1, f"names {written}, which is not one input. Use {listed(inputs, 12)}."
        )
        return found[0], inputs.index(found[0])

    def _require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise self._error(complaint)

    def _error(self, complaint: str) -> InputError:
        return InputError(f"the rule {self.text!r} {complaint}")


def _applied(function: Any, *terms: _Term) -> _Term:
    return lambda rows: function(*(term(rows) for term in terms))


def _folded(function: Any, terms: list[_Term]) -> _Term:
    return lambda rows: reduce(function, (term(rows) for term in terms))
