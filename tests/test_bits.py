"""Known bits, divisibility and extremes: this input reaches that form. And the proofs of bitwise claims."""

import pytest

from eqsat import Options, parse_kernel, simplify
from eqsat.explain import explain, record
from eqsat.lang.rows import parse_problem
from eqsat.pipeline import optimize
from eqsat.rules.prover.bitwise import by_streams
from eqsat.rules.prover.claims import rule_claim
from eqsat.rules.prover.sampling import confirm
from eqsat.rules.syntax import parse_rules

NAMES = {"r": (0, 63), "c": (0, 7), "e": (0, 7), "t": (0, 1023), "k": (0, 20), "n": (0, None), "m": (0, None)}
NAMES |= {"d": (1, None), "p": (1, 64), "q": (1, 64), "a": "u32", "b": "u32", "u": "u8", "v": "u8", "s": "i32"}


def swizzled(offset):
    return f"(({offset}) ^ ({offset}) >> 3 & 56)"


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("(r << 6 | c << 3 | e) >> 3 & 7", "c"),
        ("(x * 16 ^ c) % 8", "c"),
        ("(4 * x | 3) - 4 * x", "3"),
        ("(t ^ 16) // 32", "t // 32"),
        ("(t ^ 1) < 64", "t < 64"),
        ("(t & 992) | (t & 31)", "t"),
        ("(t & 170 | 85) % 2", "1"),
        ("(x | 4) == 3", "False"),
        ("(t >> k << k) + (t & (1 << k) - 1)", "t"),
        (swizzled(swizzled("n")), "n"),
        (swizzled(swizzled("s")), "s"),
        (f"{swizzled('t * 8 + e')} - {swizzled('t * 8')}", "e"),
        (f"{swizzled('r * 64 + c * 8 + e')} // 64", "r"),
        ("a // 7 * 7 + a % 7", "a"),
        ("(s & -16) | (s & 15)", "s"),
        ("(a << 8 | u32(v)) & 255", "u32(v)"),
        ("u8((u32(u) << 8 | u32(v)) >> 8)", "u"),
        ("u32(u64(a) << 32 | u64(b))", "b"),
        ("~a + 1", "-a"),
        ("~(~a & ~b)", "a | b"),
        ("(a ^ b) + ((a & b) << 1)", "a + b"),
        ("(a & ~b) + (a & b)", "a"),
        ("a >> 7 | a << 25", "rotl(a, 25)"),
        ("a << b % 32 | a >> (32 - b) % 32", "rotl(a, b)"),
        ("ctz(a << 3 | 8)", "u32(3)"),
        ("n % p + p * (n // p % q)", "n % (p * q)"),
        ("n // p // q", "n // (p * q)"),
        ("n % (d * p) % d", "n % d"),
        ("min(min(t, r) + 3, t)", "min(t, r + 3)"),
        ("x - max(x - y, 0)", "min(x, y)"),
        ("max(x * 3, y * 3) // 3", "max(x, y)"),
    ],
)
def test_it_reaches_the_form(expr, expected):
    assert simplify(expr, NAMES) == expected


@pytest.mark.parametrize(
    ("assume", "expr", "expected"),
    [
        ("n % d == 0", "(n + d - 1) // d", "n // d"),
        ("n % d == 0", "(n * m + r) % d", "r % d"),
        ("n % d == 0 and d % p == 0", "n // p * p", "n"),
        ("n % (d * p) == 0", "n // p % d", "0"),
        ("n % d == 0 and n > 0", "n // (n // d)", "d"),
        ("n % d == 0 and m < (n + d - 1) // d and t < d", "m * d + t < n", "True"),
        ("n & 7 == 0 and m < n + 7 >> 3", "(m << 3 | c) < n", "True"),
        ("max(x, y) < min(z, w)", "x < w", "True"),
        ("s < min(i32(a), 9)", "s < i32(a)", "True"),
        ("x & 5 == 0", "x & 4", "0"),
    ],
)
def test_it_uses_the_fact(assume, expr, expected):
    assert simplify(expr, NAMES, assume=assume) == expected


@pytest.mark.parametrize("expr", ["n // d // (m + 1)", "n % d + d * (n // d % 5)", "min(min(x, y) + 3, x)"])
def test_a_shorter_form_that_may_overflow_is_not_taken(expr):
    assert parse_problem(simplify(expr, NAMES), NAMES).value is parse_problem(expr, NAMES).value


def test_the_plain_engine_knows_bits_too():
    assert simplify("(a & 160 | 5) & 5", NAMES, options=Options(engine="plain", nodes=300)) == "u32(5)"


def test_a_step_names_the_bits_that_it_used():
    (chain,) = explain(record("(r << 3 | c) & 7", NAMES)).chains
    assert chain.after == "c" and any("&" in fact for step in chain.steps for fact in step.facts)


def test_a_launch_that_divides_evenly_needs_no_mask():
    kernel = parse_kernel("""
def fill(out: f32[n], n: index):
    assume(1 <= n <= 65536 and n % 128 == 0)
    for b in grid((n + 127) // 128):
        for t in threads(128):
            if b * 128 + t < n:
                out[b * 128 + t] = 1.0
""")
    assert "if " not in optimize(kernel).text()


def claim(text):
    return rule_claim(parse_rules(f"r [index]: {text}", "", "")[0].instances[0])


POWER = "P > 0 and P & P - 1 == 0"


@pytest.mark.parametrize(
    "text",
    [
        "x & x - 1 => x - (x & -x)",
        "(x & y) + (x ^ y) // 2 => (x + y) // 2",
        "x & y => y  when may(y) & ~must(x) == 0",
        f"(x ^ y) // P => x // P ^ y // P  when {POWER}",
        f"a * P | b => a * P + b  when {POWER} and 0 <= b < P",
    ],
)
def test_a_bitwise_claim_is_proved_at_any_size(text):
    assert by_streams(None, claim(text)) == "proved"


@pytest.mark.parametrize(
    "text",
    [
        "x | y => x + y  when must(x) & must(y) == 0",
        "x & 0x7FFFFFFFFFFFFFFF => x  when x >= 0",
        f"a * P | b => a * P + b  when {POWER} and 0 <= b <= P",
        f"(x | y) // P => x // P  when {POWER} and y < P",
    ],
)
def test_a_wrong_bitwise_claim_fails_at_the_point_found(text):
    assert confirm(claim(text), by_streams(None, claim(text)))


def test_a_divisor_that_need_not_be_a_power_of_two_is_left_to_other_methods():
    assert by_streams(None, claim("(x ^ y) // P => x // P ^ y // P  when P > 0")) == "unknown"
