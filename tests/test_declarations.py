"""Operations, types and axioms that a rule file declares."""

import json
import pickle
from pathlib import Path
from random import Random

import numpy as np
import pytest
from emitted import Library, compile_text, edges, needs

from eqsat import InputError, Options, optimize, parse_graph, parse_kernel, simplify
from eqsat.cli import main
from eqsat.explain import explain, record, why_not
from eqsat.ir.evaluate import evaluate
from eqsat.ir.samples import draw
from eqsat.ir.types import F16, F32, U8
from eqsat.lang.rows import parse_problem
from eqsat.rules.catalog import load_rules
from eqsat.rules.files import read_files
from eqsat.rules.prover.check import check_equal
from eqsat.rules.prover.proofs import prove_rule
from eqsat.sweep.api import sweep
from eqsat.view import view

MATRICES = Path(__file__).parents[1] / "examples" / "matrices.rules"
ABC = dict.fromkeys("abc", "Matrix")
BODIES = """
op spin [u8, u32](x: T, k: T) -> T = x << k % T.bits | x >> (T.bits - k) % T.bits  cost 1
op pair(x: u8, y: u8) -> u8 = x * x + y * y  cost 1
op flat(i: index, j: index) -> index = i * 8 + j
op clamp [int, index, float](x: T, low: T, high: T) -> T = min(max(x, low), high)
op is_even(n: index) -> bool = n % 2 == 0
spin-twice [u32]: spin(spin(x, a), b) => spin(x, a + b)
"""
both_engines = pytest.mark.parametrize("engine", ["default", "plain"])


def verdicts(text):
    return {rule.name: prove_rule(rule) for rule in load_rules(text)}


def statuses(text):
    return {name: {verdict.status for verdict in its} for name, its in verdicts(text).items()}


def command(capsys, *args):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, args)))
    return ending.value.code, *capsys.readouterr()


@both_engines
@pytest.mark.parametrize(
    ("expr", "answer"),
    [
        ("spin(spin(w, 3), 4)", "spin(w, 7)"),
        ("spin(x, 0)", "x"),
        ("spin(u8(1), 9)", "u8(2)"),
        ("x * x + k * k", "pair(x, k)"),
        ("flat(i, j) // 8", "i"),
        ("flat(i, j) < 80", "True"),
        ("clamp(x, 2, 7) < 8", "True"),
        ("clamp(2.5, 0.0, 1.0)", "1.0"),
    ],
)
def test_a_body_gives_an_operation_its_meaning(engine, expr, answer):
    options = Options(rules=BODIES, engine=engine)
    assert simplify(expr, w="u32", x="u8", k="u8", i=(0, 9), j=(0, 7), options=options) == answer


def test_an_assumption_is_read_through_a_body():
    assert simplify("n % 2", assume="is_even(n)", options=Options(rules=BODIES)) == "0"


@both_engines
def test_a_body_is_not_brought_in_where_it_would_overflow(engine):
    rules = "op half(x: index) -> index = x * 4 // 8  cost 0\nhalves [index]: x // 2 => half(x)"
    options = Options(rules=rules, engine=engine)
    assert simplify("n // 2", options=options) == "n // 2"
    assert simplify("n // 2", n=(0, 99), options=options) == "half(n)"


@both_engines
def test_random_calls_keep_their_values(engine):
    rng, points = Random(0), {name: draw(np.random.default_rng(seed), U8, 500) for seed, name in enumerate("xy")}

    def term(leaves, calls, depth):
        if not depth:
            return rng.choice([*leaves, f"u8({rng.choice((0, 1, 7, 255))})"])
        shapes = ["({} + {})", "({} & {})", "({} >> {})", "({} % {})", "min({}, {})", *calls]
        return rng.choice(shapes).format(*(term(leaves, calls, rng.randrange(depth)) for _ in range(2)))

    for _ in range(12):
        rules = f"op f(a: u8, b: u8) -> u8 = {term('ab', [], 2)}  cost {rng.randrange(4)}\n"
        rules += f"op g(a: u8, B: u8) -> u8 = {term('aB', ['f({}, {})'], 2)}"
        options = Options(rules=rules, engine=engine, nodes=200)
        expr = term("xy", ["f({}, {})", "g({}, {})"] * 3, 3)
        texts = expr, simplify(expr, x="u8", y="u8", options=options)
        values = [parse_problem(text, {"x": "u8", "y": "u8"}, declared=options.declared).value for text in texts]
        assert (evaluate(values[0], points) == evaluate(values[1], points)).all(), (rules, texts)


def test_declarations_do_not_outlive_a_call():
    for body, answer in ("x + 1", "4"), ("x * x", "9"):
        assert simplify("f(3)", options=Options(rules=f"op f(x: index) -> index = {body}")) == answer
    with pytest.raises(InputError, match="f is not a function"):
        simplify("f(3)")


def test_a_cached_proof_is_not_taken_for_another_body():
    text = "op f(x: u8) -> u8 = {}\nsame [u8]: f(x) + 1 => x + 1"
    Options(rules=text.format("x")).settings()
    with pytest.raises(InputError, match="refuted"):
        Options(rules=text.format("x + 1")).settings()


def test_a_declaration_shadows_a_built_in_function_at_its_own_types():
    options = Options(rules="op clz(x: u32) -> u32 = clz(x) + 100")
    assert simplify("clz(u32(1))", options=options) == "u32(131)"
    assert simplify("clz(u8(1))", options=options) == "u8(7)"


def test_no_built_in_rule_brings_in_a_shadowed_function():
    expr, names = "x << k % 32 | x >> (32 - k) % 32", {"x": "u32", "k": "u32"}
    assert simplify(expr, names) == "rotl(x, k)"
    assert "rotl" not in simplify(expr, names, options=Options(rules="op rotl(x: u32, k: u32) -> u32 = x + k"))


def test_a_literal_reads_back_as_the_same_overload():
    options = Options(rules="op f(x: u32, k: u32) -> u32\nop f(x: u32, k: index) -> u32")
    for expr in "f(x, 3)", "f(x, index(3))":
        assert simplify(expr, x="u32", options=options) == expr


def test_a_later_file_uses_what_an_earlier_one_declares():
    options = Options(rules=[MATRICES, "axiom swap [Matrix]: plus(a, b) => plus(b, a)"])
    assert simplify("matmul(plus(a, b), plus(b, a))", ABC, options=options).axioms == ("swap",)


def test_files_may_differ_on_a_name_only_if_they_are_not_run_together():
    files = [f"type M\nop f(x: u8) -> u8 = x + {n}\nr [u8]: f(x) => x + {n}" for n in (1, 2)]
    assert [prove_rule(*file.rules)[0].status for file in read_files(files)] == ["proved", "proved"]
    assert simplify("f(1)", options=Options(rules=files[:1] * 2)) == "u8(2)"
    with pytest.raises(InputError, match="f is declared twice"):
        Options(rules=files).settings()


def test_each_overload_with_no_body_has_a_function_of_its_own():
    rules = "op norm [f32, f64](x: T) -> T"
    kernel = parse_kernel("def f(x: f32) -> f64:\n    return norm(f64(norm(x)))", rules=rules)
    assert {"float norm_f32(float);", "double norm_f64(double);"} <= set(optimize(kernel, rules=rules).c().splitlines())


def test_costs_may_be_set_by_name():
    for costs in None, {"pair": 50}, lambda op, type_, constant: 50 if op == "pair" else None:
        answer = simplify("x * x + k * k", x="u8", k="u8", options=Options(rules=BODIES, costs=costs))
        assert ("pair" in answer) == (costs is None)


@both_engines
@pytest.mark.parametrize(
    ("expr", "answer", "axioms"),
    [
        ("matmul(matmul(a, b), c)", "matmul(matmul(a, b), c)", set()),
        ("plus(matmul(a, b), matmul(a, c))", "matmul(a, plus(b, c))", {"distribute"}),
        ("matmul(transpose(transpose(a)), identity())", "a", {"unit", "transpose_twice"}),
        ("scaled(2.0, scaled(3.0, a))", "scaled(6.0, a)", {"scale_twice"}),
        ("transpose(c)", "c", {"symmetric"}),
    ],
)
def test_a_result_names_the_axioms_that_it_needs(engine, expr, answer, axioms):
    found = simplify(expr, ABC, assume="is_symmetric(c)", options=Options(rules=MATRICES, engine=engine))
    assert (found, set(found.axioms)) == (answer, axioms)


@both_engines
def test_an_operation_may_have_many_operands_of_mixed_types(engine):
    rules = "op f(a: u8, s: f32, c: u8, d: index, e: bool) -> u8\naxiom idle [u8]: f(a, s, c, d, False) => a"
    assert simplify("f(x, 0.5, 2, n, x < 0)", x="u8", options=Options(rules=rules, engine=engine)) == "x"


def test_a_rule_about_an_operation_with_no_body_holds_for_every_meaning_or_follows_from_axioms():
    found = verdicts("""
        op f(x: u8) -> u8
        op g(x: u8) -> u8
        axiom twice [u8]: f(f(x)) => x
        always [u8]: g(x + 0) - g(x) => 0
        four [u8]: f(f(f(f(x)))) => x
        open [u8]: f(x) => x
        wrong [u8]: g(g(x)) => x
    """)
    assert {name: (its.status, its.axioms) for name, (its,) in found.items()} == {
        "twice": ("proved", ("twice",)),
        "always": ("proved", ()),
        "four": ("proved", ("twice",)),
        "open": ("unknown", ()),
        "wrong": ("refuted", ()),
    }


def test_a_strict_rule_does_not_follow_from_a_fast_axiom():
    text = "type M\nop f(a: M) -> M\naxiom t [M, fast]: f(f(a)) => a\nr [M{}]: f(f(f(a))) => f(a)"
    assert [statuses(text.format(tag))["r"] for tag in ("", ", fast")] == [{"refuted"}, {"proved"}]


def test_calls_are_equal_just_where_their_operands_are():
    assert statuses("""
        op f(x: f32) -> f32
        op g(i: index) -> index
        same [f32]: f(a * 1.0) => f(a)
        digits [index]: g(i // n * n + i % n) => g(i)  when n > 0
        unguarded [index]: g(i // n * n + i % n) => g(i)
    """) == {"same": {"proved"}, "digits": {"proved"}, "unguarded": {"refuted"}}


def test_pi_is_exact_in_a_proof():
    rules = "sine [f64, fast]: x + sin(pi) => x\nrounded [f64, fast]: pi * x => 3.141592653589793 * x"
    assert statuses(rules) == {"sine": {"proved"}, "rounded": {"refuted"}}


def test_a_check_needs_the_axioms():
    rules = Options(rules=MATRICES).settings().rules
    before, after = (parse_problem(text, ABC, declared=rules.declared).value for text in ("matmul(a, identity())", "a"))
    assert check_equal(before, after).status == "different"
    assert check_equal(before, after, axioms=rules.premises).status == "proved"


def test_rules_are_proved_at_any_width():
    assert statuses("""
        sum [u1, u4, i3, i128]: (x & y) + (x | y) => x + y
        lone [u4]: x => x + 15 + 1
        wraps [u4]: x * 8 * 2 => 0
        wide [u128]: x >> 64 => 0
        high [u64]: mulhi(x, y) => u64(u128(x) * u128(y) >> 64)
        turn [u5, i2]: rotl(rotr(x, k), k) => x
        narrow [i4]: x + 1 > x => True
    """) == {"wide": {"refuted"}, "narrow": {"refuted"}} | {
        name: {"proved"} for name in ("sum", "lone", "wraps", "high", "turn")
    }


def test_pi_is_a_number_unless_the_program_has_its_own():
    assert simplify("x * pi", x="f64") == "x * 3.141592653589793"
    assert simplify("pi - pi + pi // 2") == "pi // 2"
    assert simplify("pi * 1.0", pi="f32") == "pi"
    assert "3.14" not in optimize(parse_kernel("def f(pi: f32, clz: f32) -> f32:\n    return pi * clz")).c()


def test_a_rule_keeps_its_declarations_in_another_process():
    (rule,) = load_rules(BODIES)
    assert pickle.loads(pickle.dumps(rule)).instances[0].left is rule.instances[0].left


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("op f(x: u8) -> u8 = f(x) + 1", "1:21: f calls itself"),
        ("op f(x: u8) -> u8 = g(x)\nop g(x: u8) -> u8 = f(x)", "1:21: g is not a function"),
        ("op f(x: u8) -> u16 = x", "expected u16, found u8"),
        ("op f(x: u8) -> u8 = y", "y is not defined"),
        ("op f(x: T) -> T", "say which types T stands for"),
        ("op f(x, y) -> u8", "needs a name of its own and a type"),
        ("op f(x: Matrix) -> u8", "1:9: Matrix is not a type"),
        ("op f(x: u8) -> u8  cost 1001", "a cost is a whole number from 0 to 1000"),
        ("op f(x: u8) -> u8\nop f(y: u8) -> u16", "f is declared twice for (u8)"),
        ("op u8(x: u8) -> u8", "u8 is a type already"),
        ("type M\nr [M]: a + b => b + a", "`+` is not defined on M"),
        ("type M\nr [M]: a if c else 1 => a", "1 is not a M"),
        ("type M\nr [M]: u8(a) => 0", "M cannot be made into u8"),
        ("op f(x: u8) -> u8 = x\naxiom a [u8]: f(x) => 0", "an axiom must name an operation that has no body"),
        ("op f(x: u8) -> u8\nr [u8]: f(x, x) => 0", "f does not take (u8, u8): it is declared as f(x: u8) -> u8"),
        ("op f(" + ", ".join(f"x{n}: u8" for n in range(17)) + ") -> u8", "an operation may have 16"),
        (
            "op f0(x: u8) -> u8 = x * x\n" + "".join(f"op f{n + 1}(x: u8) -> u8 = f{n}(f{n}(x))\n" for n in range(40)),
            "the body of f7 has over 100 levels",
        ),
    ],
)
def test_a_bad_declaration_is_refused(text, message):
    with pytest.raises(InputError) as caught:
        load_rules(text)
    assert message in str(caught.value)


def test_all_errors_are_listed_and_the_rest_is_read():
    text = "a [u8]: x +  => x\nop f(x: u9000) -> u8\ngood [u8]: x | x => x\nb [u8]: h(x) => x"
    (file,) = read_files([text])
    assert [rule.name for rule in file.rules] == ["good"]
    assert [(each.name, each.error.place.line) for each in file.unsupported] == [("a", 1), ("f", 2), ("b", 4)]
    with pytest.raises(InputError, match=r"(?s):1:.*:2:.*:4:"):
        load_rules(text)


def test_a_rule_may_still_be_named_by_a_keyword():
    text = "op [u8]: x | x => x\ntype [u8]: x & x => x\naxiom [u8]: x ^ x => 0"
    assert [(rule.name, rule.is_axiom) for rule in load_rules(text)] == [
        (name, False) for name in ("op", "type", "axiom")
    ]


SPELLED = """
op high(a: u64, b: u64) -> u64 = u64(u128(a) * u128(b) >> 64)  c "(unsigned __int128)a * b >> 64"  # not a "#"
    cuda "(unsigned __int128)a * b >> 64"
op soft [f32, f64](x: T) -> T = abs(x)  c "fabs$F"  include "math.h"
"""
MIXED = """
def mixed(x: u32[64], h: u64[8, 8], f: f32[64], k: u32):
    for i in grid(8):
        for j in range(8):
            x[flat(i, j)] = spin(spin(x[flat(i, j)], 3), k)
            h[i, j] = high(h[i, j], u64(spin(k, 1)) << 32)
            f[flat(i, j)] = clamp(soft(f[flat(i, j)]), 0.25, 1.0)
"""


@pytest.mark.parametrize("target", ["c", "cuda"])
def test_emitted_code_computes_the_bodies(target):
    kernel = parse_kernel(MIXED, rules=[BODIES, SPELLED])
    result = optimize(kernel, rules=[BODIES, SPELLED], target=target)
    code, rng = getattr(result, target)(), np.random.default_rng(0)
    assert "__int128" in code
    args = {"x": rng.integers(1 << 32, size=64, dtype=np.uint32), "f": rng.standard_normal(64, np.float32), "k": 0x9E37}
    Library([code], target).check(kernel, args | {"h": rng.integers(1 << 64, size=(8, 8), dtype=np.uint64)})
    assert parse_kernel(result.text(), rules=[BODIES, SPELLED])


def test_an_operation_with_no_body_is_a_function_to_link_in(tmp_path):
    text = "def f(a: Matrix[2], b: Matrix):\n    a[1] = matmul(transpose(transpose(a[0])), b)"
    result = optimize(parse_kernel(text, rules=MATRICES), rules=MATRICES, target="c")
    assert result.c().startswith("// Note that the result rests on the axiom transpose_twice.\n")
    rest = "uint64_t matmul(uint64_t a, uint64_t b) { return a * 10 + b; }\n"
    rest += "int main(void) { uint64_t a[2] = {4, 0}; f(a, 2); return a[1] != 42; }"
    compile_text([needs("cc"), "-Wall", "-Werror", "-x", "c", "-", "-o", tmp_path / "f"], result.c() + rest)
    compile_text([tmp_path / "f"], "")


def test_the_commands_say_what_rests_on_an_axiom(tmp_path, capsys):
    rows, kernel = tmp_path / "rows.jsonl", tmp_path / "k.py"
    rows.write_text("\n".join(json.dumps({"expr": e, "vars": ABC}) for e in ("matmul(a, identity())", "transpose(a)")))
    code, out, _ = command(capsys, "simplify", rows, "--rules", MATRICES, "--check")
    assert (code, [json.loads(line).get("axioms") for line in out.splitlines()]) == (0, [["unit"], None])
    for name in "simplify", "explain":
        _, out, err = command(capsys, name, "matmul(a, identity())", "--var", "a=Matrix", "--rules", MATRICES)
        assert "rests on the axiom unit" in out + err
    kernel.write_text("def k(a: Matrix[1]):\n    a[0] = transpose(a[0])")
    code, _, err = command(capsys, "verify", kernel, "--rules", MATRICES)
    assert (code, err) == (2, "error: k cannot be run: transpose has no body to say what it computes\n")


@both_engines
def test_a_run_is_explained_by_the_names_that_were_declared(engine):
    recording = record("spin(spin(x, k), -k)", x="u32", k="u32", options=Options(rules=BODIES, engine=engine))
    assert explain(recording).chains[0].steps[0].name == "spin-twice"
    assert why_not(recording, "spin(x, 1)").verdict == "unequal"
    assert "spin(" in view(recording).html()


def test_a_sweep_takes_declarations_to_its_workers(tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"expr": "matmul(a, identity())", "vars": ABC}))
    plan = f'inputs = ["rows.jsonl"]\n[baseline]\nrules = ["{MATRICES}"]\ncosts = {{ matmul = 7 }}\n'
    (tmp_path / "plan.toml").write_text(f'{plan}[variants.bare]\nwithout = ["unit"]')
    assert [each.cost for each in sweep(tmp_path / "plan.toml", jobs=1).runs] == [0, 8]


def test_verify_allows_for_rounding_in_a_body_and_finds_a_wrong_spelling(tmp_path, capsys):
    rules, kernel = tmp_path / "f.rules", tmp_path / "k.py"
    kernel.write_text("def k(x: f32[64]):\n    for i in grid(64):\n        x[i] = f(x[i], 1.1)")
    for spelling, status in ("", 0), ('c "a * b + a"', 1):
        rules.write_text(f"op f(a: f32, b: f32) -> f32 = a * b - a  {spelling}")
        assert command(capsys, "verify", kernel, "--rules", rules, "--trials", "2")[0] == status


@pytest.mark.parametrize("type_", [F16, F32], ids=str)
def test_functions_that_are_opened_as_selects_keep_their_values(type_):
    a, b = (each.ravel() for each in np.meshgrid(edges(type_), edges(type_)))
    calls = "fmin(a[i], b[i])", "fmax(a[i], b[i])", "fmax(a[i], 0.0)", "round(a[i])"
    head = f"def k(a: {type_}[n], b: {type_}[n], out: {type_}[4, n], n: index):\n    for i in grid(n):\n"
    kernel = parse_kernel(head + "".join(f"        out[{at}, i] = {call}\n" for at, call in enumerate(calls)))
    result = optimize(kernel, target="c", float="strict")
    assert "round" not in result.text()
    Library([result.c()]).check(kernel, {"a": a, "b": b, "out": np.zeros((4, len(a)), a.dtype), "n": len(a)})


def test_a_call_on_a_tile_reads_back_from_a_graph():
    text = "def k(x: u32[4], k: u32):\n    x[arange(4)] = spin(x[arange(4)], k)"
    result = optimize(parse_kernel(text, rules=BODIES), rules=BODIES)
    assert optimize(parse_graph(result.json()), rules=BODIES).text() == result.text()
