"""The filter language's grammar. Only the client parses; workers get the result.

Lark builds syntax trees of Python to load a grammar, and before Python 3.11.8 two threads that
do so at once can fail with a `SystemError`.
"""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from sigsim.errors import InputError

if TYPE_CHECKING:
    from lark import Lark

GRAMMAR = r"""
?any_of: all_of ("or"i all_of)*
?all_of: term ("and"i term)*
?term: "not"i term                  -> negate
     | "(" any_of ")"
     | operand COMPARISON operand   -> compare
     | column "in"i literals        -> among
     | column "not"i "in"i literals -> not_among
     | column "is"i "null"i         -> missing
     | column "is"i "not"i "null"i  -> present
     | operand                      -> truth
?operand: column | literal
column: NAME | QUOTED_NAME
literals: "(" _items? ")" | "[" _items? "]"
_items: literal ("," literal)* ","?
?literal: NUMBER -> number | TEXT -> text | "true"i -> true | "false"i -> false | "null"i -> null

COMPARISON: "==" | "!=" | "<>" | "<=" | ">=" | "=" | "<" | ">"
NAME: /[^\W\d]\w*/
QUOTED_NAME: /`(?:[^`]|``)+`/
NUMBER: /[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?/
TEXT: /'(?:[^']|'')*'|"(?:[^"]|"")*"/
%ignore /\s+/
"""


class Rule(NamedTuple):
    name: str
    operands: int


def parse(expression: str) -> tuple[Rule | str, ...]:
    """Rules and tokens, each rule after its operands: flat, so that any depth can be pickled."""
    from lark import Tree, UnexpectedInput  # slow to import

    try:
        pending: list[Tree | str] = [_parser().parse(expression)]
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        at = error.pos_in_stream or 0
        fault = "it ends too soon" if ended else f"unexpected {expression[at : at + 12]!r}"
        example = "mw < 500 and `site id` in ('a', 'b')"
        raise InputError(f"where {expression!r}: {fault}; a valid filter is {example}") from None
    backwards: list[Rule | str] = []
    while pending:
        if isinstance(node := pending.pop(), Tree):
            backwards.append(Rule(str(node.data), len(node.children)))
            pending += node.children
        else:
            backwards.append(str(node))
    return tuple(reversed(backwards))


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(GRAMMAR, start="any_of", parser="lalr", lexer="basic")
