"""The small language of `where`: comparisons, logic, `in`, arithmetic, and tests for missing values.

It is written as a pandas query is. Python's parser gives the tree, which is walked here, so nothing is run as code.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cogfit.data.numbers import TRUTH, is_missing, text_of

MOST_LETTERS = 20_000
TOKEN = re.compile(r"'[^']*'|\"[^\"]*\"|`[^`]*`|\w+|.", re.DOTALL)
LOGIC = {"&": " and ", "|": " or ", "\n": " "}
"""As in pandas, `a > 1 & b > 2` joins two comparisons."""
ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "startswith": str.startswith,
    "endswith": str.endswith,
    "contains": operator.contains,
}


class Unusable(Exception):
    """What is wrong with an expression, as the end of a sentence."""


class Values(NamedTuple):
    """A column, or one value. Each cell has a number, which may be NaN, and a text in lower case, which may be empty.

    `truth` says that the numbers are 1 for true and 0 for false.
    """

    numbers: Any
    texts: Any = ""
    missing: Any = False
    truth: bool = False


class Expression:
    """A parsed condition.

    Attributes:
        names: the columns that it names.
        quoted: the texts that it compares whole cells with.
        tested: the columns that it tests for missing values.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MOST_LETTERS:
            raise Unusable(f"it is longer than the limit of {MOST_LETTERS:,} letters")
        self.text, self._spelled = text, {}
        tokens = TOKEN.findall(text)
        for position, token in enumerate(tokens):
            if len(token) > 1 and token.startswith("`"):
                tokens[position] = f" column_{position}_ "
                self._spelled[tokens[position].strip()] = token[1:-1]
        try:
            self._tree = ast.parse("".join(LOGIC.get(token, token) for token in tokens).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise Unusable("it is not a condition. Compare with ==, and put a name with spaces in backticks") from None
        self.quoted: set[str] = set()
        self.tested: set[str] = set()
        self.names: set[str] = set()

    def clauses(self) -> list["Expression"]:
        """The conditions that must all hold."""
        clauses, depth = [""], 0
        for token in TOKEN.findall(self.text):
            depth += (token in ("(", "[")) - (token in (")", "]"))
            if depth == 0 and token in ("or", "|"):
                return [self]
            if depth == 0 and token in ("and", "&"):
                clauses.append("")
            else:
                clauses[-1] += token
        return [Expression(clause.strip()) for clause in clauses]

    def holds(self, column: Callable[[str], Values | None]) -> np.ndarray:
        """Whether the condition holds on each row. `column` gives a column by its name, or None if there is none."""
        self._column = column
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self._truth(self._tree))
        except (RecursionError, OverflowError):
            raise Unusable("it is too deeply nested, or has a number that is too large") from None

    def _truth(self, node: ast.expr) -> Any:
        values = self._values(node)
        if not values.truth:
            raise Unusable(f'{self._shown(node)} must be true or false for each row, such as "block == 2"')
        return np.equal(values.numbers, 1)

    def _number(self, node: ast.expr) -> Any:
        values = self._values(node)
        if np.all(np.isnan(values.numbers)) and not np.all(values.missing):
            raise Unusable(f"{self._shown(node)} is text, and a number is needed there")
        return values.numbers

    def _values(self, node: ast.expr) -> Values:
        match node:
            case ast.Constant(value=bool(value)):
                return _truths(value)
            case ast.Constant(value=int(value) | float(value)):
                return Values(float(value))
            case ast.Constant(value=str(text)):
                return Values(np.nan, text_of(text).casefold(), not text.strip())
            case ast.Constant(value=None):
                return Values(np.nan, "", True)
            case ast.Name() | ast.Attribute() if (name := self._name(node)) is not None:
                return self._named(name)
            case ast.BoolOp(op=kind, values=parts):
                join = np.logical_and if isinstance(kind, ast.And) else np.logical_or
                return _truths(reduce(join, map(self._truth, parts)))
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=part):
                return _truths(np.logical_not(self._truth(part)))
            case ast.UnaryOp(op=sign, operand=part):
                return _numbers(self._number(part) * (-1 if isinstance(sign, ast.USub) else 1))
            case ast.BinOp(left=left, op=kind, right=right) if type(kind) in ARITHMETIC:
                return _numbers(ARITHMETIC[type(kind)](self._number(left), self._number(right)))
            case ast.Compare(left=first, ops=kinds, comparators=others):
                return _truths(reduce(np.logical_and, map(self._compared, [first, *others], kinds, others)))
            case ast.Call(func=ast.Name(id="abs"), args=[part], keywords=[]):
                return _numbers(abs(self._number(part)))
            case ast.Call(func=ast.Attribute(value=subject, attr=method), args=arguments, keywords=keywords):
                # Letter case and missing cells never matter, so pandas' keywords for them change nothing.
                if all(word.arg in ("na", "case") and _is_false(word.value) for word in keywords):
                    return self._method(node, subject, method, arguments)
        raise self._not_allowed(node)

    def _method(self, node: ast.expr, subject: ast.expr, method: str, arguments: list[ast.expr]) -> Values:
        match method, subject, arguments:
            case "isna" | "isnull" | "notna" | "notnull", _, []:
                self.tested.add(self._name(subject) or "")
                return _truths(np.equal(self._values(subject).missing, method.startswith("is")))
            case "isin", _, [options]:
                return _truths(self._compared(subject, ast.In(), options))
            case "between", _, [low, high]:
                return _truths(self._compared(low, ast.LtE(), subject) & self._compared(subject, ast.LtE(), high))
            case "abs", _, []:
                return _numbers(abs(self._number(subject)))
            case _, ast.Attribute(value=column, attr="str"), [ast.Constant(value=str(text))] if method in TEXT_TESTS:
                if method == "contains" and re.search(r"[\^$*+?()\[\]{}\\]", text):
                    raise Unusable(f"contains takes plain text, or several joined by |, and not the pattern {text!r}")
                wanted = text.casefold().split("|") if method == "contains" else [text.casefold()]
                test = np.vectorize(lambda cell: any(TEXT_TESTS[method](cell, it) for it in wanted), [bool])
                return _truths(test(self._values(column).texts))
        raise self._not_allowed(node)

    def _compared(self, left: ast.expr, kind: ast.cmpop, right: ast.expr) -> Any:
        if type(kind) in ORDERS:
            first, second = self._values(left), self._values(right)
            if _is_text(left) or _is_text(right):
                # Dates such as 2024-03-01 are in order as text.
                known = np.logical_not(first.missing | second.missing)
                return known & ORDERS[type(kind)](np.asarray(first.texts, object), np.asarray(second.texts, object))
            return np.asarray(ORDERS[type(kind)](self._number(left), self._number(right)))
        if isinstance(right, ast.List | ast.Tuple | ast.Set):
            options = right.elts
        elif isinstance(kind, ast.Eq | ast.NotEq):
            options = [right]
        else:
            raise Unusable("in takes a list, as in block in [1, 2]. Test for a missing value with rt.isna()")
        values = self._values(left)
        found = np.zeros(np.shape(values.numbers), bool)
        for option in options:
            found = found | self._equal(left, values, option, self._values(option))
        return ~found if isinstance(kind, ast.NotEq | ast.NotIn | ast.IsNot) else found

    def _equal(self, left: ast.expr, first: Values, right: ast.expr, second: Values) -> Any:
        for node, value, other_node, other in ((left, first, right, second), (right, second, left, first)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str | None):
                if value.missing or (is_missing(value.texts) and value.texts not in ("none", "-", ".")):
                    self.tested.add(self._name(other_node) or "")
                    return other.missing
                self.quoted.add(value.texts)
                return np.equal(np.asarray(other.texts, object), value.texts)
        same_text = np.equal(np.asarray(first.texts, object), np.asarray(second.texts, object))
        known = np.logical_not(first.missing | second.missing)
        return np.equal(first.numbers, second.numbers) | (known & same_text & np.isnan(first.numbers))

    def _name(self, node: ast.expr) -> str | None:
        """A column's name, which may have dots in it as PsychoPy's do."""
        if isinstance(node, ast.Name):
            return self._spelled.get(node.id, node.id)
        if isinstance(node, ast.Attribute) and (owner := self._name(node.value)) is not None:
            return f"{owner}.{node.attr}"
        return None

    def _named(self, name: str) -> Values:
        if (values := self._column(name)) is not None:
            self.names.add(name)
            return values
        if name.casefold() in TRUTH:
            return _truths(TRUTH[name.casefold()])
        raise Unusable(f"there is no column {name!r}. Text goes in quotation marks")

    def _shown(self, node: ast.expr) -> str:
        return _respelled(ast.unparse(node), self._spelled)[:80]

    def _not_allowed(self, node: ast.expr) -> Unusable:
        return Unusable(
            f"{self._shown(node)} is not allowed. It takes comparisons, and, or, not, in, arithmetic, and tests such "
            "as rt.isna()"
        )


def _truths(holds: Any) -> Values:
    return Values(np.asarray(holds, float), truth=True)


def _numbers(numbers: Any) -> Values:
    return Values(numbers, "", np.isnan(numbers))


def _is_text(node: ast.expr) -> bool:
    return (
        isinstance(node, ast.Constant) and isinstance(node.value, str) and not re.fullmatch(r"[-\d.]{,8}", node.value)
    )


def _is_false(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is False


def _respelled(text: str, spelled: Mapping[str, str]) -> str:
    return re.sub(r"\w+", lambda word: f"`{spelled[word[0]]}`" if word[0] in spelled else word[0], text)
