import itertools
import random

from streamlint.analysis.domain.guards import FALSE, TRUE, Logic


def test_guards_are_equal_exactly_when_their_truth_tables_are():
    generator, logic = random.Random(1), Logic()
    rows = list(itertools.product((False, True), repeat=4))
    known = [(logic.fresh(), frozenset(row for row in rows if row[position])) for position in range(4)]
    known += [(TRUE, frozenset(rows)), (FALSE, frozenset())]
    for _ in range(600):
        (a, in_a), (b, in_b) = generator.choices(known, k=2)
        results = (logic.both(a, b), in_a & in_b), (logic.either(a, b), in_a | in_b), (logic.without(a, b), in_a - in_b)
        known.append(generator.choice(results))
    assert len({guard for guard, _ in known}) == len({table for _, table in known}) == len(set(known)) > 50


def test_a_conjunction_that_is_too_costly_is_marked_vague():
    logic = Logic()
    atoms = [logic.fresh() for _ in range(40)]
    # Pairing early atoms with late ones makes a diagram grow exponentially.
    guard = logic.any_of(logic.both(early, late) for early, late in zip(atoms[:20], atoms[20:], strict=True))
    assert logic.is_vague(guard)
    assert not logic.is_vague(logic.both(atoms[0], atoms[39]))
