"""Reading the text of a formula, as lme4 and brms write them. No part of it is ever run as code.

The bars are found here, and Formulaic expands what is left into terms.
"""

import re
from typing import Any, NamedTuple

from cogfit.errors import CogfitError
from cogfit.model.links import LINKS

EXAMPLE = '"drift ~ congruent"'
LONGEST = 2000
NAME = r"\s*(?:`([^`]+)`|([^`,()'\"+*/-]+?))\s*"
CALL = re.compile(r"(\w+)\((.*)\)", re.DOTALL)
SUM = re.compile(r"Sum|Sum\(\)|contr\.sum|contr\.sum\(\)")
TREATMENT = re.compile(r"(?:Treatment|contr\.treatment)(?:\((.*)\))?")
REFERENCE = re.compile(r"""(?:(?:reference|base|ref)\s*=\s*)?(?:'([^']*)'|"([^"]*)"|([^'"()]*))""")
QUOTED = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*\"""")


class Column(NamedTuple):
    """A column as a formula names it.

    Attributes:
        coding: "treatment" or "sum" if it is categorical whatever it holds.
        reference: the label of the reference level.
        shift: "center" or "scale", which is applied after any `log`.
    """

    name: str
    coding: str = ""
    reference: str | None = None
    log: bool = False
    shift: str = ""

    @property
    def label(self) -> str:
        """A number's name among the effects."""
        inner = f"log({self.name})" if self.log else self.name
        return f"{self.shift}({inner})" if self.shift else inner


class Terms(NamedTuple):
    """A sum of products of columns, with or without an intercept."""

    intercept: bool
    products: list[list[Column]]


class Bar(NamedTuple):
    """`(terms | grouping)`. Terms after `||` are not `correlated`, and `(terms | label | grouping)` has a `label`."""

    terms: Terms
    grouping: str
    correlated: bool
    label: str


class Formula(NamedTuple):
    """`links` has each parameter on the left, with its link function or ""."""

    links: dict[str, str]
    fixed: Terms
    bars: list[Bar]

    @property
    def mixed(self) -> bool:
        """Whether it says what differs between people. `lapse ~ 1` says that nothing does."""
        return bool(self.bars) or not self.fixed.products

    @property
    def columns(self) -> list[Column]:
        """Every column in its terms."""
        parts = [self.fixed, *(bar.terms for bar in self.bars)]
        return list(dict.fromkeys(column for terms in parts for term in terms.products for column in term))


def parse(text: object) -> Formula:
    """Return the parts of a formula."""
    if not isinstance(text, str) or _masked(text).count("~") != 1:
        raise CogfitError(f"A formula has a parameter, a tilde and columns, as in {EXAMPLE}, and {text!r} does not.")
    if len(text) > LONGEST:
        raise CogfitError(f"A formula may have up to {LONGEST:,} characters, and this one has {len(text):,}.")
    left, right = _split(text.replace("as.factor(", "factor("), "~", text)
    if not left.strip() or not right.strip():
        raise CogfitError(f"{text!r} needs a parameter on its left and a column on its right, as in {EXAMPLE}.")
    summands = _split(right, "+", text)
    bars = [bar for summand in summands if "|" in _masked(summand) for bar in _bars(summand.strip(), text)]
    rest = [summand for summand in summands if "|" not in _masked(summand)]
    fixed = _terms("+".join(rest) if rest else "1", text)
    if not (fixed.intercept or fixed.products or any(bar.terms.intercept or bar.terms.products for bar in bars)):
        raise CogfitError(f"{text!r} leaves nothing to fit. To hold a parameter at one value, use fix or --fix.")
    return Formula(dict(_parameter(part.strip(), text) for part in _split(left, "+", text)), fixed, bars)


def _masked(text: str) -> str:
    """The text with whatever is in quotation marks blanked out."""
    return QUOTED.sub(lambda found: "_" * len(found[0]), text)


def _split(part: str, sign: str, text: str) -> list[str]:
    """The pieces between those signs that are outside all brackets."""
    pieces, depth, start = [], 0, 0
    for position, character in enumerate(_masked(part)):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == sign and depth == 0:
            pieces.append(part[start:position])
            start = position + 1
    if depth:
        raise CogfitError(f"Cannot read the formula {text!r}: its brackets do not match.")
    return [*pieces, part[start:]]


def _parameter(part: str, text: str) -> tuple[str, str]:
    call = CALL.fullmatch(part)
    if call and call[1] not in LINKS:
        raise CogfitError(f"The link in {text!r} must be one of {', '.join(LINKS)}, as in log(boundary) ~ dose.")
    return (call[2] if call else part).strip().strip("`"), call[1] if call else ""


def _bars(summand: str, text: str) -> list[Bar]:
    pieces = _split(summand[1:-1], "|", text) if summand[0] + summand[-1] == "()" else []
    if len(pieces) not in (2, 3) or not pieces[0].strip():
        raise CogfitError(
            f"A bar goes in brackets of its own, as in + (1 + dose | participant), and not as in {text!r}."
        )
    terms, label = _terms(pieces[0], text), pieces[1].strip() if len(pieces) == 3 else ""
    groupings = _terms(pieces[-1], text).products
    if not groupings or any(len(term) > 1 or term[0] != Column(term[0].name) for term in groupings):
        raise CogfitError(
            f"After a bar comes the name of one column, and not {pieces[-1].strip()!r} as in {text!r}. For sessions "
            "within people, write (0 + C(session) | participant). For other nesting, give each unit a label of its own."
        )
    return [Bar(terms, term[0].name, len(pieces) == 2 or bool(label), label) for term in groupings]


def _terms(part: str, text: str) -> Terms:
    import formulaic  # Slow to import.

    try:
        found: Any = formulaic.Formula(part)
        factors = [list(term.factors) for term in found]
    except Exception as error:
        raise CogfitError(f"Cannot read the formula {text!r}: {(str(error) or 'no terms').splitlines()[0]}") from error
    products = [term for term in factors if [factor.expr for factor in term] != ["1"]]
    return Terms(len(products) < len(factors), [[_column(factor, text) for factor in term] for term in products])


def _column(factor: Any, text: str) -> Column:
    column = Column(factor.expr) if factor.eval_method.value == "lookup" else _called(factor.expr)
    if column is None:
        raise CogfitError(
            f"A formula takes columns, C(), scale(), center(), log(), + and interactions, but not {factor.expr} as in "
            f"{text!r}. Put that in a column of its own. A name with spaces goes in backticks."
        )
    return column


def _called(expression: str) -> Column | None:
    """The column in a call of one of the known functions."""
    if not (call := CALL.fullmatch(expression.strip())):
        return None
    function, inside = call.groups()
    if function in ("scale", "center"):
        inner = _named(inside) or _called(inside)
        return inner._replace(shift=function) if inner and not (inner.coding or inner.shift) else None
    if function == "log":
        inner = _named(inside)
        return inner and inner._replace(log=True)
    comma = _masked(inside).find(",")
    name, option = (inside, "") if comma < 0 else (inside[:comma], inside[comma + 1 :].strip())
    if function not in ("C", "factor") or not (inner := _named(name)):
        return None
    if SUM.fullmatch(option):
        return inner._replace(coding="sum")
    if treatment := TREATMENT.fullmatch(option):
        option = treatment[1] or ""
    reference = REFERENCE.fullmatch(option)
    return inner._replace(coding="treatment", reference="".join(reference.groups("")) or None) if reference else None


def _named(text: str) -> Column | None:
    found = re.fullmatch(NAME, text)
    return Column(found[1] or found[2]) if found else None
