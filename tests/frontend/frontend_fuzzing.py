"""Random programs in random layouts."""

import ast
import re
import warnings

# A capital letter stands for one of the choices under that letter.
GRAMMAR = {
    "E": [
        "A", "A", "A", "A", "A O E", "A and E", "A or E", "not E", "- A", "~ A", "A if A else E", "( E )",
        "lambda : E", "lambda N , * s , k = E , ** w : E", "lambda * , i : E", "lambda N , / : E", "await A",
    ],
    "A": [
        "N", "N", "N", "L", "L", "( E )", "( ( E ) )", "A . N", "A ( )", "A ( E , * E , N = E , ** E , )", "A ( E )",
        "A ( E F )", "A ( N = E , * E )", "A [ I ]", "A [ I , I ]", "A [ I , ]", "A [ * A ]", "( )", "( E , )",
        "( E , * A )", "[ ]", "[ E , * A , ]", "{ }", "{ E }", "{ E : E , ** A }", "[ E F ]", "{ E F }", "( E F )",
        "{ E : E F }", "( N := E )", "( yield )", "( yield V )", "( yield from E )", "Q Q",
    ],
    "V": ["E", "E", "E", "E ,", "E , E", "* A , E"],
    "I": ["E", ":", ": :", "E :", ": E", "E : E : E", ": : E", "E : :", "N := E"],
    "F": ["for T in A", "for T , T in A if A", "async for T in A F"],
    "T": ["N", "N", "( N )", "A . N", "A [ I ]", "( T , )", "[ T , * N ]", "( ( A ) . N )"],
    "O": [*"+-*/%@&|^<>", "**", "//", "<<", ">>", "==", "!=", "<=", "in", "not in", "is", "is not"],
    "N": [*"abfinrsu_", "rb", "match", "case", "type", "lazy", "print", "é", "ﬁ", "a·b", "℘", "elif_", "imports", "e1"],
    "L": ["1", "0x1f", "1.", ".5", "1e-3", "1_0j", "00", "0b1", "...", "None", "True", "Q", "b'\\x00'", "Rb'\\''"],
    "Q": [
        "''", '"#("', "'''\n)\"'\n'''", "r'\\''", "u'\\N{DASH}'", "'\\N{EM\tDASH}'", "'a\\\nb'", "'é\\n\\d'", "f''",
        "f'{a}{{b}}'", "f'{a.b!r:>{w}.{p}}'", "f'{a[\"}\"]=}'", "rf'\\{a}'", "f'''{a!r\n}'''", "F\"{a!=b:#x}'\"",
        "f'{f\"{a:{b}}\"}'", "f'{a,}'", "f'{(n:=1)}{a:=3}'", "f'{a['k']}'", "f'{a#'\n}'", "t'{a}'", "f'{a<=b}\\\\'",
    ],
    "S": [
        "V", "T = V", "T = T , T = V", "T : E", "T : E = V", "T += V", "T **= V", "T >>= yield", "del T , T ,", "del T",
        "pass", "break", "return", "return V", "raise", "raise E from E", "assert E , E", "assert E", "global N , N",
        "import N . N , N as N", "from . N import ( N as N , N , )", "from ... import *", "from N . N import N , N",
        "from . import N", "yield V", "type N [ N ] = E",
    ],
    "P": [
        "N", "1", "- 1", "':' 'if'", "None", "N . N", "( P )", "( P as N )", "P | P", "[ P , * N ]", "( P , )",
        "{ 1 : P , ** N }", "N ( P , N = P )",
    ],
}  # fmt: skip
COMPOUNDS = [
    ["if E"], ["if E", "elif E", "else"], ["while E", "else"], ["for T in V", "else"], ["async for T , T in V"],
    ["with E"], ["with E as T , E"], ["async with ( E as T , E , )"], ["with ( E ) as T"], ["with ( E , E )"],
    ["try", "finally"], ["try", "except E as N", "except", "else"], ["try", "except * E"], ["try", "except E , E"],
    ["def N ( )"], ["async def N ( a , / , b : E = E , * c : E , d , ** e ) -> E"], ["def N [ N : E ] ( * a : * A )"],
    ["@ E", "def N ( * , a = E )"], ["class N"], ["@ E", "@ E", "class N ( E , N = E )"], ["class N [ N ] ( * A )"],
]  # fmt: skip


def accepted_by_cpython(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.parse(text)
        except (SyntaxError, ValueError):
            return False
    return True


def random_program(random):
    """Not always valid: the caller asks CPython."""
    return "".join(_statement(random, "", 2) for _ in range(random.randint(1, 2)))[: random.choice([None, -1])]


def damaged(random, text):
    cut = random.randrange(len(text) + 1)
    return (
        text[:cut] + random.choice(["", *"()[]{}'\"\\\n :;@#=", "def ", "class "]) + text[cut + random.randrange(3) :]
    )


def _statement(random, indent, depth):
    roll = random.random()
    if not depth or roll < 0.5:
        return _line(random, indent, random.choice(["S", "S", "S ; S", "S ;"]))
    if roll < 0.56:
        cases = [random.choice(["case P", "case P , P", "case P if E"]) for _ in range(2)]
        return _line(random, indent, "match V :") + "".join(_clause(random, indent + " ", c, depth) for c in cases)
    return "".join(_clause(random, indent, header, depth) for header in random.choice(COMPOUNDS))


def _clause(random, indent, header, depth):
    if header.startswith("@"):
        return _line(random, indent, header)
    if random.random() < 0.4:
        return _line(random, indent, header + " : S")
    inner = indent + random.choice([" ", "    ", "\t"])
    suite = [_statement(random, inner, depth - 1) for _ in range(random.randint(1, 2))]
    return _line(random, indent, header + " :") + "".join(suite)


def _line(random, indent, template):
    text = random.choice([""] * 20 + ["\n", "  # '\n", "\f", " \f", "\\\n", "\f\n", " \\\n\n"]) + indent
    depth, previous = 0, ""
    for token in _tokens(random, template, 3):
        gaps = ["", "", "", " ", " ", " ", "\t", "\f", "\\\n", " \\\n  "] + (["\n", " # )\\\n "] if depth else [])
        gap = random.choice(gaps) if previous else ""
        if not gap and re.fullmatch(r"[^\W\d][\w'\"]|\w\d|''|\"\"", previous[-1:] + token[0]):
            gap = " "
        text += gap + token
        depth += (token in "([{") - (token in ")]}")
        previous = token
    return text + random.choice(["\n", "\n", " \n", ' # "\\\n'])


def _tokens(random, template, depth):
    for token in template.split(" "):
        if token not in GRAMMAR:
            yield token
        elif depth <= 0 and token in "EATP":
            yield from _tokens(random, "N", 0)
        else:
            yield from _tokens(random, random.choice(GRAMMAR[token]), depth - random.randint(1, 2))
