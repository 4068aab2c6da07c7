from random import Random

import pytest

from rulewright.errors import InputError
from rulewright.evolution.codons import Codons
from rulewright.evolution.derivation import derive
from rulewright.evolution.grammar import MAX_DEPTH, MAX_RULES, Symbol, parse_grammar
from rulewright.evolution.trees import Trees

SUMS = """
<sum> ::= <sum> + <term> | <term>    # left recursive
<term> ::= x
         | ( <sum> )
         | <real[-1,1]> <unit>
<unit> ::= "" | cm
"""


def test_comments_quotes_and_continued_lines():
    grammar = parse_grammar("""# a comment\n<a> ::= "x|y" '#' <b>  # another\n   | p < 3 | "" | "<b> two"\n<b>::=z""")
    assert grammar.rules[0].choices == (("x|y", "#", Symbol(1)), ("p", "<", "3"), (), ("<b>", "two"))


@pytest.mark.parametrize(
    ("symbol", "values"),
    [
        ("<int[2,4]>", [2, 3, 4]),
        ("<index[members]>", [0, 1]),
        ("<real[-0.2,0.1,0.1]>", [-0.2, -0.1, 0.0, 0.1]),
        ("<log[0.5,2.2]>", [0.5, 0.6, 0.8, 1.0, 1.2, 1.5, 2.0, 2.2]),
        ("<real[0,1]>", [step / 100 for step in range(101)]),
    ],
)
def test_ranges(symbol, values):
    choices = parse_grammar(f"<a> ::= {symbol}", sizes={"members": 2}).rules[1].choices
    assert [str(value) for (value,) in choices] == [str(value) for value in values]


def chain(length, step="<r{}>"):
    return "".join(f"<r{i}> ::= {step.format(i + 1, i + 1)}\n" for i in range(length)) + f"<r{length}> ::= x"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<a> ::= x\n  | <bee>\n<beer> ::= y", "line 2: <bee> is not defined. Did you mean '<beer>'"),
        ("<a> ::= x\n\n<b> ::= y", "line 3: <b> cannot be reached"),
        ("<a> ::= x | <b>\n<b> ::= y <b>", "line 2: <b> never ends"),
        ("<a> ::= x | <b>\n<b> ::= y <b>\n<a> ::= z", "line 3: <a> is already defined on line 1"),
        ("<a> ::= x |", "line 1: <a> has a blank choice"),
        ('<a> ::= x\n | "y', "line 2: cannot read"),
        ("a ::= x", "line 1: cannot read"),
        ("# nothing", "has no rules"),
        ("<a> ::= <int[3,1]>", "it is empty"),
        ("<a> ::= <int[0,1e12]>", "too many values"),
        ("<a> ::= <log[0,1]>", "is not a range"),
        ("<a> ::= <real[0,nan]>", "finite"),
        (chain(MAX_DEPTH + 5), "levels of rules"),
        (chain(MAX_RULES), "at most 1,000 rules"),
        (chain(60, "<r{}> <r{}>"), "expands to over 2,000 words"),
        ("<a> ::= " + "x " * 300, "at most 250 words"),
        ("<a> ::= " + "x | " * 60_000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_grammar(text, "mine.bnf")


def test_codons_map_modulo_the_choices_and_wrap():
    grammar = parse_grammar("<s> ::= <e>\n<e> ::= <v> | + <e> <e>\n<v> ::= x | y | z")
    # 7 % 2 picks +; 4 % 2 and 5 % 3 give z; 10 % 2 picks <v>, which wraps round to 7 % 3, y. <s> reads nothing.
    assert Codons(grammar).map((7, 4, 5, 10)).words == ("+", "z", "y")
    assert Codons(grammar, wraps=0).map((7, 4, 5, 10)).words is None
    assert Codons(grammar).map((1, 3)).words is None
    assert Codons(grammar).map((0, 2, 9, 9)).used == 2


def test_a_sentence_gives_back_a_tree_and_codons():
    grammar, random = parse_grammar(SUMS), Random(0)
    for _ in range(30):
        words = Trees(grammar, max_words=30).create(random).words
        tree = derive(grammar, " ".join(map(str, words)))
        assert tree.words == words == Codons(grammar).encode(tree, random).words
    assert derive(grammar, "0.50 cm + 1").words == (0.5, "cm", "+", 1.0)
    assert derive(grammar, "x +") is None
    assert derive(grammar, "7") is None


def test_a_named_number_matches_whole_words_and_ranges():
    grammar = parse_grammar("<a> ::= ridge= <log[0.1,10]> <beam>\n<beam> ::= beam=1 | beam=2.0")
    assert derive(grammar, "ridge=3 beam=2").sentence == "ridge= 3.0 beam=2.0"
    assert derive(grammar, "beam=3 beam=2") is None
    assert [rule.ordered for rule in grammar.rules] == [False, True, True]


def test_tree_offspring_are_sentences_within_the_limit():
    grammar, random = parse_grammar(SUMS), Random(1)
    trees = Trees(grammar, max_words=15, repeat=0.3)
    pool, seen = [trees.create(random) for _ in range(10)], set()
    for step in range(300):
        child = trees.mutate(trees.cross(*random.sample(pool, 2), random), 0.5, random)
        assert len(child.words) <= 15
        assert derive(grammar, child.sentence) == child
        pool[step % 10] = child
        seen.add(child.words)
    assert len(seen) > 80


def test_numbers_mostly_move_nearby_but_indices_do_not():
    def share_nearby(symbol):
        grammar, random = parse_grammar(f"<a> ::= {symbol}"), Random(0)
        moves = [Trees(grammar).change(derive(grammar, "50"), random).words[0] - 50 for _ in range(200)]
        return sum(abs(move) <= 15 for move in moves) / len(moves)

    assert share_nearby("<int[0,100]>") > 0.6
    assert share_nearby("<index[101]>") < 0.4


def test_deep_choices_without_recursion_are_reached():
    grammar, random = parse_grammar("<a> ::= shallow | <r0>\n" + chain(20)), Random(0)
    assert {Trees(grammar).create(random).sentence for _ in range(30)} == {"shallow", "x"}
