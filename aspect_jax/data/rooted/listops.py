"""ListOps (Nangia and Bowman, 2018): reads its test expressions, and generates others from its grammar.

An expression is a tuple of tokens, such as ("[MAX", "2", "9", "]").
"""

import random
import re
import statistics
from collections.abc import Callable, Set
from pathlib import Path

from aspect_jax.data.rooted.examples import RootedExample
from aspect_jax.errors import InputError
from aspect_jax.trees.rooted import NO_PARENT, RootedTree
from aspect_jax.trees.rooted_formats import read_lines, report_location

type Expression = tuple[str, ...]

_OPERATORS: dict[str, Callable[[list[int]], int]] = {
    "[MIN": min,
    "[MAX": max,
    "[MED": lambda values: int(statistics.median(values)),
    "[SM": lambda values: sum(values) % 10,
}
_CLOSE = "]"
_DIGITS = tuple("0123456789")
_LIST_PROBABILITY, _MAX_ARGUMENTS, _MAX_DEPTH = 0.25, 5, 20
_MAX_ATTEMPTS_PER_EXPRESSION = 100


def read_expressions(path: Path) -> list[tuple[Expression, str]]:
    """Returns the expression and the label of each line of a ListOps file."""
    items = []
    for line_number, line in enumerate(read_lines(path), 1):
        label, _, text = line.partition("\t")
        expression = tuple(re.findall(r"[^\s()]+", text))
        with report_location(f"{path}, line {line_number}"):
            evaluate_expression(expression)
        items.append((expression, label.strip()))
    return items


def generate_expressions(
    count: int, max_tokens: int | None, excluded: Set[Expression], rng: random.Random
) -> list[Expression]:
    """Samples `count` distinct expressions of at most `max_tokens`, none of which is in `excluded`."""
    operators, expressions = list(_OPERATORS), dict[Expression, None]()

    def append_list(tokens: list[str], depth: int) -> list[str]:
        tokens.append(rng.choice(operators))
        for _ in range(rng.randint(2, _MAX_ARGUMENTS)):
            if depth + 1 < _MAX_DEPTH and rng.random() < _LIST_PROBABILITY:
                append_list(tokens, depth + 1)
            else:
                tokens.append(rng.choice(_DIGITS))
        tokens.append(_CLOSE)
        return tokens

    for _ in range(_MAX_ATTEMPTS_PER_EXPRESSION * count):
        expression = tuple(append_list([], 1))
        if expression not in excluded and len(expression) <= (max_tokens or len(expression)):
            expressions[expression] = None
        if len(expressions) == count:
            return list(expressions)
    raise InputError(f"ListOps has too few expressions of at most {max_tokens} tokens to generate {count:,}.")


def evaluate_expression(expression: Expression) -> int:
    """Returns the value of `expression`, or raises `InputError` if it is malformed.

    >>> evaluate_expression(tuple("[MAX 2 9 [MIN 4 7 ] 0 ]".split()))
    9
    """
    stack: list[tuple[str, list[int]]] = [("", [])]
    for token in expression:
        if token in _OPERATORS:
            stack.append((token, []))
        elif token in _DIGITS:
            stack[-1][1].append(int(token))
        elif token == _CLOSE and len(stack) > 1 and stack[-1][1]:
            operator, arguments = stack.pop()
            stack[-1][1].append(_OPERATORS[operator](arguments))
        else:
            raise InputError(f"unexpected token {token[:20]!r} in a ListOps expression.")
    if len(stack) > 1 or len(stack[0][1]) != 1:
        raise InputError("expected a label, a tab and one complete ListOps expression.")
    return stack[0][1][0]


def create_example(expression: Expression, label: str, tree_kind: str) -> RootedExample:
    """Builds the tree of `expression`.

    In a "dependency" tree, an operator is the parent of its arguments. A "constituency" tree is the corpus's
    own binary parse: each list branches to the left, from its operator to its closing bracket.
    """
    parents: list[int] = []
    tokens: list[str | None] = []
    open_nodes = []  # The root, so far, of each open list.

    def add_node(token: str | None, *children: int) -> int:
        for child in children:
            parents[child] = len(parents)
        parents.append(NO_PARENT)
        tokens.append(token)
        return len(parents) - 1

    for token in expression:
        if token in _OPERATORS:
            open_nodes.append(add_node(token))
            continue
        if token != _CLOSE:
            node = add_node(token)
        else:
            node = open_nodes.pop()
            node = node if tree_kind == "dependency" else add_node(None, node, add_node(token))
        if open_nodes and tree_kind == "dependency":
            parents[node] = open_nodes[-1]
        elif open_nodes:
            open_nodes[-1] = add_node(None, open_nodes[-1], node)
    return RootedExample((RootedTree(tuple(parents), tuple(tokens)),), label)
