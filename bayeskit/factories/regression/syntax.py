"""Reading the syntax tree that formulae, Bambi's parser, makes without evaluating anything."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from bayeskit.errors import InputError

LIMITS = ("censored", "truncated", "constrained")
CODINGS = ("Treatment", "Sum")

_PLAIN_NAME = re.compile(r"(?!(?:True|False|None)$)[A-Za-z][A-Za-z0-9._]*")

type Node = Any


def parse(text: str) -> Node:
    """Return the tree of a whole formula, whose root is the ~."""
    from formulae.parser import ParseError, Parser
    from formulae.scanner import ScanError, Scanner

    no_tilde = InputError('It needs a response and a ~, as in "y ~ dose + age".')
    if "~" not in text:
        raise no_tilde
    advice = "Write a power as I(x**2), and put a name with spaces or symbols in `backticks`."
    if "||" in text:
        advice = "Write (x|g) for (x||g): a group's effects are independent anyway."
    elif ")^" in text.replace(" ", ""):
        advice = f"Write R's (a + b)^2 as (a + b)**2. {advice}"
    try:
        parser = Parser(Scanner(text).scan(add_intercept=False))
        tree = parser.parse()
    except (ParseError, ScanError, ValueError) as error:
        raise InputError(f"It cannot be read: {str(error).rstrip('.')}. {advice}") from None
    except (IndexError, RecursionError):
        raise InputError("It has a backtick left open, or too many brackets.") from None
    if not parser.at_end():  # Bambi would silently ignore the rest
        raise InputError(
            f"It cannot be read from {parser.peek().lexeme!r} on. Join terms with +, and put a "
            f"group effect in brackets, as in (1|site). {advice}"
        )
    if operator_of(tree) != "~":
        raise no_tilde
    return tree


def kind_of(node: Node) -> str:
    return type(node).__name__


def operator_of(node: Node) -> str:
    return node.operator.lexeme if kind_of(node) == "Binary" else ""


def callee_of(node: Node) -> str:
    return column_of(node.callee) if kind_of(node) == "Call" else ""


def column_of(node: Node) -> str:
    if kind_of(node) == "QuotedName":
        return node.expression.lexeme[1:-1]
    return node.name.lexeme if kind_of(node) == "Variable" else ""


def columns_in(tree: Node) -> list[str]:
    return list(dict.fromkeys(filter(None, map(column_of, walk(tree)))))


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def children(node: Node) -> list[Node]:
    match kind_of(node):
        case "Binary":
            return [node.left, node.right]
        case "Unary":
            return [node.right]
        case "Grouping":
            return [node.expression]
        case "Assign":
            return [node.value]
        case "Call":  # In C(x, Sum), the coding is no column.
            return [
                argument
                for place, argument in enumerate(node.args)
                if not (place and callee_of(node) == "C" and _is_coding(argument))
            ]
    return []


def _is_coding(argument: Node) -> bool:
    return column_of(argument.value if kind_of(argument) == "Assign" else argument) in CODINGS


def text_of(node: Node) -> str:
    """Write a node back as text that parses to the same tree."""
    match kind_of(node):
        case "Binary":
            return f"{text_of(node.left)} {node.operator.lexeme} {text_of(node.right)}"
        case "Unary":
            return node.operator.lexeme + text_of(node.right)
        case "Grouping":
            return f"({text_of(node.expression)})"
        case "Assign":
            return f"{text_of(node.name)}={text_of(node.value)}"
        case "Call":
            return f"{callee_of(node)}({', '.join(map(text_of, node.args))})"
        case "Literal" if isinstance(node.value, float):  # the parser cannot read 1e-05
            return f"{Decimal(repr(node.value)):f}"
        case "Literal":
            return node.lexeme or repr(node.value)
    name, level = column_of(node), getattr(node, "level", None)
    if kind_of(node) == "QuotedName" and not _PLAIN_NAME.fullmatch(name):
        return f"`{name}`"
    return f"{name}[{text_of(level)}]" if level else name
