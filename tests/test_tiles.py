import ast
import json
import re
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pytest
from emitted import Library, compile_text, needs

import eqsat
from eqsat import InputError, load_kernel, optimize, parse_graph, parse_kernel
from eqsat.cli.batch import answer
from eqsat.fuzz.generate_inputs import random_arguments
from eqsat.fuzz.generate_tiles import random_tile_kernel
from eqsat.fuzz.large_tiles import large_tiles_case
from eqsat.ir.evaluate import dtype
from eqsat.ir.types import TYPES
from eqsat.lang.graph import show_graph
from eqsat.lang.printer import show_kernel
from eqsat.lang.rows import parse_problem
from eqsat.loops.gpu.team import local_bytes
from eqsat.runtime.inputs import make_inputs, run_interpreter

EXAMPLES = Path(__file__).parents[1] / "examples" / "kernels"


class AsNumPy(ast.NodeTransformer):
    """A tile kernel as a Python function, with no part of eqsat in it. Masked lanes gather from a clipped subscript."""

    def visit_FunctionDef(self, node):
        for arg in node.args.args:
            arg.annotation = None
        return self.generic_visit(node)

    def visit_IfExp(self, node):
        return self.call("where", *map(self.visit, (node.test, node.body, node.orelse)))

    def visit_Compare(self, node):
        sides = list(map(self.visit, [node.left, *node.comparators]))
        return self.call("every", *(ast.Compare(a, [op], [b]) for a, op, b in zip(sides, node.ops, sides[1:])))

    def visit_AugAssign(self, node):
        return self.visit(ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value), lineno=0))

    def visit_Assign(self, node):
        (target,) = node.targets
        if isinstance(target, ast.Subscript):
            return ast.Expr(self.visit(self.call("store", target, node.value, ast.Constant(True))))
        return self.generic_visit(node)

    def visit_Call(self, node):
        if node.func.id == "store":
            node.args[:1] = node.args[0].value, node.args[0].slice
        return self.generic_visit(node)

    def visit_Subscript(self, node):
        return self.call("gather", self.visit(node.value), self.visit(node.slice))

    def call(self, name, *args):
        return ast.Call(ast.Name(name, ast.Load()), list(args), [])


def numpy_result(text, args):
    def subscripts(at):
        return at if isinstance(at, tuple) else (at,)

    def gather(array, at):
        return array[tuple(np.clip(each, 0, n - 1) for each, n in zip(subscripts(at), array.shape))].copy()

    def store(array, at, value, mask):
        for on, number, *element in np.broadcast(mask, value, *subscripts(at)):
            if on:
                array[tuple(element)] = number

    def by_halves(combine, tile, axis):
        rows = list(np.moveaxis(tile, axis, 0))
        while (half := -(-len(rows) // 2)) < len(rows):
            rows = [
                combine(row, rows[at + half]) if at + half < len(rows) else row for at, row in enumerate(rows[:half])
            ]
        return rows[0]

    names = {name: lambda x, type_=type_: np.asarray(x).astype(dtype(type_)) for name, type_ in TYPES.items()}
    names |= {"gather": gather, "store": store, "where": np.where, "assume": lambda _: None, "arange": np.arange}
    names |= {"broadcast": np.broadcast_to, "reshape": np.reshape}
    names |= {"stack": lambda *parts: np.stack(parts), "every": lambda *tests: np.logical_and(tests[0], tests[-1])}
    names |= {
        name: partial(by_halves, f) for name, f in {"sum": np.add, "amin": np.minimum, "amax": np.maximum}.items()
    }
    exec(ast.unparse(AsNumPy().visit(ast.parse(text))), names)
    args = {name: np.copy(each) if np.ndim(each) else each for name, each in args.items()}
    with np.errstate(all="ignore"):
        names["fuzzed"](**args)
    return args


def random_case(seed):
    text, scalars = random_tile_kernel(rng := Random(seed))
    kernel = parse_kernel(text.replace("fuzzed", f"fuzzed_{seed}"))
    return text, kernel, random_arguments(kernel, scalars, rng)


@pytest.mark.parametrize("seed", range(40))
def test_tiles_mean_what_they_mean_in_numpy(seed):
    text, kernel, args = random_case(seed)
    expected = numpy_result(text, args)
    for each in (kernel, parse_kernel(show_kernel(kernel)), parse_graph(show_graph(kernel))):
        for name, found in run_interpreter(each, args).items():
            np.testing.assert_array_equal(found, expected[name], text)


@pytest.mark.parametrize("target", ["c", "cuda"])
def test_random_tile_kernels_compile_to_what_numpy_gives(target):
    cases = [random_case(seed) for seed in range(100, 112)]
    library = Library([optimize(kernel, target=target, float="strict").kernel for _, kernel, _ in cases], target)
    for text, kernel, args in cases:
        expected = numpy_result(text, args)
        library.check(kernel, args, {name: expected[name] for name in run_interpreter(kernel, args)})


@pytest.mark.parametrize(
    ("expr", "simpler"),
    [
        ("broadcast(reshape(arange(8) + 1, (8, 1)), (8, 4)) - 1", "broadcast(reshape(arange(8), (8, 1)), (8, 4))"),
        ("offset + (arange(16) + 1) <= limit", "offset + arange(16) < limit"),
        ("broadcast(reshape(arange(16), (16,)), (16,))", "arange(16)"),
        ("reshape(reshape(reshape(arange(24), (2, 3, 4)), (4, 6)), -1)", "arange(24)"),
        ("broadcast(broadcast(3, (4,)), (2, 4)) * 2", "broadcast(6, (2, 4))"),
        ("arange(16) < 16", "broadcast(True, (16,))"),
        ("stack(a, b + 1, c)[1] - 1", "b"),
        ("reshape(arange(12) * 2, (3, 4))[2, 1]", "18"),
        ("(i * 8 + arange(8)) // 8", "broadcast(i, (8,))"),
    ],
)
def test_the_scalar_rules_work_through_shapes(expr, simpler):
    assert eqsat.simplify(expr) == simpler
    assert answer(parse_problem(expr, {}), eqsat.Options().settings(), check=True).line(0) == json.dumps(
        {"id": 0, "expr": simpler, "check": "proved"}
    )


def test_one_based_positions_cancel():
    text = optimize(load_kernel(EXAMPLES / "tile_add.py")).text()
    assert " < n" in text
    assert not re.search(r"[-+] 1\b", text)


def kernel_with(*lines):
    return parse_kernel("def k(x: f32[n, 64], out: f32[n, 64], n: index, i: index):\n    " + "\n    ".join(lines))


def test_a_mask_that_holds_in_every_lane_disappears():
    kernel = kernel_with("t = arange(64)", "store(out[0, t], x[0, t] if t < 64 else 0.0, t >= 0)")
    assert not re.search("if|store", optimize(kernel).text())


def test_stacked_subscripts_that_are_consecutive_become_one_range():
    rows, columns = (", ".join(f"(i + {k}) {op} 64" for k in range(4)) for op in ("//", "%"))
    kernel = kernel_with(f"out[0, arange(4)] = x[stack({rows}), stack({columns})]")
    assert re.search(r"x\.flat\[(i \+ arange\(4\)|arange\(4\) \+ i)\]", optimize(kernel).text())
    assert "eqsat_load<4>" in optimize(kernel).cuda()


@pytest.mark.parametrize("target", ["c", "cuda"])
def test_code_does_not_grow_with_the_lanes(target):
    text = (EXAMPLES / "tile_add.py").read_text()
    codes = [
        getattr(optimize(parse_kernel(text.replace("64", str(n)).replace("63", str(n - 1))), target=target), target)()
        for n in (8192, 32768)
    ]
    assert codes[1].count("\n") <= codes[0].count("\n")


def test_a_gather_ends_before_its_scatter_begins_and_the_last_lane_wins():
    kernel = kernel_with("t = arange(63)", "out[0, t + 1] = out[0, t]", "out[1, t // 8] = x[0, t]")
    args = make_inputs(kernel, {"n": 2})
    expected = args["out"].copy()
    expected[0, 1:], expected[1, :8] = args["out"][0, :63], args["x"][0, [7, 15, 23, 31, 39, 47, 55, 62]]
    for target in ("c", "cuda"):
        Library([optimize(kernel, target=target).kernel], target).check(kernel, args, {"out": expected})


def test_a_mask_reaches_a_load_through_a_reshape():
    kernel = kernel_with(
        "at = reshape(arange(128), (2, 64))",
        "v = reshape(x.flat[arange(128)], (2, 64)) if at < n * 64 else 1.0",
        "out[0, arange(64)] = v[0] + v[1]",
    )
    args = make_inputs(kernel, {"n": 1})
    np.testing.assert_array_equal(run_interpreter(kernel, args)["out"], args["x"] + 1)


@pytest.mark.parametrize("shift", range(4))
def test_vectors_move_at_any_alignment(shift):
    kernel = load_kernel(EXAMPLES / "tile_add.py")
    x, y = np.random.default_rng(0).random((2, 160), np.float32)[:, shift : shift + 150]
    library = Library([optimize(kernel, target="cuda").kernel], "cuda")
    assert "eqsat_store<4>" in library.text
    library.check(kernel, {"x": x, "y": y, "out": np.zeros_like(x), "n": 150}, {"out": x + y})


def test_nvcc_makes_vector_instructions():
    cuda = optimize(load_kernel(EXAMPLES / "tile_add.py"), target="cuda").cuda()
    ptx = compile_text([needs("nvcc"), "-x", "cu", "-ptx", "-o", "/dev/stdout", "-"], cuda)
    assert re.search(r"ld\.global\S*\.v4", ptx)
    assert re.search(r"st\.global\.v4", ptx)


@pytest.mark.parametrize("target", ["c", "cuda"])
def test_the_tile_product(target):
    kernel = load_kernel(EXAMPLES / "tile_matmul.py")
    args = make_inputs(kernel, {"M": 8, "N": 64, "K": 5})
    Library([optimize(kernel, target=target).kernel], target).check(kernel, args, {"out": args["a"] @ args["b"]}, 1e-5)


def test_a_large_tile_product_is_in_the_registers_of_all_threads():
    text = re.sub(r"\b(4|32)\b", "128", (EXAMPLES / "tile_matmul.py").read_text())
    result = optimize(kernel := parse_kernel(text), target="cuda")
    assert local_bytes(result.kernel.body) == 128 * 128 * 4 // 1024
    args = make_inputs(kernel, {"M": 128, "N": 256, "K": 3})
    Library([result.kernel], "cuda").check(kernel, args, {"out": args["a"] @ args["b"]}, 1e-5)
    command = [needs("nvcc"), "-x", "cu", "-cubin", "-Xptxas", "-v", "-o", "/dev/null", "-"]
    assert re.search(r"\b0 bytes stack frame(?s:.*)used 0 barriers", compile_text(command, result.cuda()))


@pytest.mark.parametrize("seed", range(6))
def test_no_thread_holds_a_large_tile(seed):
    large_tiles_case(seed, eqsat.Options()).check()


@pytest.mark.parametrize(
    "lines",
    [
        ["for k in range(n): t += t[k]", "out[at] = t"],
        ["u = t", "for k in range(n): t += 1; u += t", "out[index(u8(x[at]))] = t * u"],
        ["for k in range(n): t += reshape(t, (16384,))[k]", "out[at] = t"],
        ["while t[5, 6] < x[646] + 2: t += 1", "out[at] = t"],
        ["for k in range(n): t += 1", "u = reshape(t, (16384,))", "out[at] = u[index(u8(t))] + u[index(u8(x[at]))]"],
        ["s = local(i32[16384])", "s[16383 - at] = t", "out[at] = s[at]"],
        ["u = t[0]", "for k in range(n): t += u; u += t[k]", "out[at] = t"],
        ["out[at] = t", "for k in range(n): out[reshape(arange(128), (128, 1)) + arange(128) * 128] = out[at]"],
        ["for k in range(n): t += 1", "for h in threads(128): out[h] = t[h, 127 - h]"],
        ["for k in range(n): t += 1", "for c in grid(2): out[c * 128 + arange(128)] = t[c]"],
    ],
)
def test_threads_can_reach_the_lanes_that_others_hold(lines):
    head = "def k(x: i32[16384], out: i32[16384], n: index):\n assume(1 <= n <= 3)\n for b in grid(1):"
    kernel = parse_kernel("\n  ".join([head, "at = reshape(arange(16384), (128, 128))", "t = x[at]", *lines]))
    result = optimize(kernel, target="cuda")
    assert local_bytes(result.kernel.body) <= 256
    args = make_inputs(kernel, {"n": 2})
    np.testing.assert_array_equal(run_interpreter(result.kernel, args)["out"], run_interpreter(kernel, args)["out"])


def test_more_than_a_thread_can_hold_is_refused():
    lines = ["s = local(f32[131072])", "for k in range(131072): s[k] = x.flat[k]", "out[0, 0] = s[i]"]
    for target in ("portable", "cuda"):
        with pytest.raises(InputError, match=r":2:.* under 524,288 bytes of local memory.* make s smaller"):
            optimize(kernel_with(*lines), target=target).cuda()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("t = arange(4) + arange(5)", r"2:5: the shapes \(4,\) and \(5,\) do not match"),
        ("t = arange(n)", "2:16: a tile's extent must be a literal"),
        ("t = arange(1 << 40)", "a tile has 1 to 65,536 lanes"),
        ("t = reshape(arange(512), (512, 1)) + arange(512)", "a tile has 1 to 65,536 lanes"),
        ("t = reshape(arange(6), (4, 2))", "has 6 lanes, so it cannot be reshaped"),
        ("t = broadcast(arange(4), (4, 1))", "does not broadcast to"),
        ("t = arange(4)[4]", "lane 4 is outside"),
        ("t = stack(n, 1.5)", "1.5 is a float"),
        ("out[0, 0] = x[0, arange(4)]", "cannot be stored to one element"),
        ("if arange(4) < n: pass", "2:8: a tile of shape .* cannot stand here: select"),
        ("print(arange(4))", "pick a lane"),
        ("t = arange(4); t[0] = 1", "a tile's lanes cannot be set"),
        ("t = store(out[0, 0], 1.0, True)", "store makes a statement of its own"),
        ("t = 0.0\n    for k in range(n): t += x[k, arange(4)]", r"start it as broadcast\(..., \(4,\)\)"),
        ("out[0, arange(64) + 1] = 0.0", "subscript 64 of out is outside its extent 64"),
    ],
)
def test_bad_tiles_are_refused(line, cause):
    with pytest.raises(InputError, match=cause):
        optimize(kernel_with(line))


def graph_of(*nodes):
    start = [
        {"op": "const", "id": "six", "type": "index", "value": 6},
        {"op": "const", "id": "one", "type": "index", "value": 1},
        {"op": "param", "id": "x", "name": "x", "type": "index", "shape": ["six"]},
        {"op": "arange", "id": "all", "shape": [6]},
        {"op": "load", "id": "old", "buffer": "x", "index": ["all"]},
    ]
    return parse_graph(json.dumps({"format": "eqsat-graph", "version": 1, "name": "k", "nodes": [*start, *nodes]}))


def test_a_graph_can_rearrange_a_tile_whose_buffer_has_changed():
    kernel = graph_of(
        {"op": "store", "buffer": "x", "index": ["all"], "value": "one"},
        {"op": "reshape", "id": "rows", "args": ["old"], "shape": [2, 3]},
        {"op": "lane", "id": "second", "args": ["rows", "one"]},
        {"op": "broadcast", "id": "ones", "args": ["one"], "shape": [3]},
        {"op": "stack", "id": "both", "args": ["second", "ones"]},
        {"op": "reshape", "id": "flat", "args": ["both"], "shape": [6]},
        {"op": "store", "buffer": "x", "index": ["all"], "value": "flat"},
    )
    assert run_interpreter(kernel, {"x": np.arange(10, 16)})["x"].tolist() == [13, 14, 15, 1, 1, 1]


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({"op": "arange", "id": "t"}, 'arange takes a "shape"'),
        ({"op": "range", "id": "i", "stop": "old"}, "cannot stand here"),
        ({"op": "reshape", "id": "t", "args": ["old"], "shape": [4]}, "cannot be reshaped"),
    ],
)
def test_bad_tile_nodes_are_refused(node, cause):
    with pytest.raises(InputError, match=cause):
        graph_of(node)


def test_large_kept_tiles_are_not_on_the_stack():
    lines = ["at = arange(65536)", *["out.flat[at + 1] = out.flat[at]"] * 25]
    assert optimize(kernel_with(*lines)).c().count("= eqsat_allocate(") == 25


def test_a_loop_may_test_one_lane_of_a_gather_with_a_single_subscript():
    kernel = parse_kernel("def k(out: i32[48]):\n    while out[broadcast(1, (3,))][1] % 8 < 5:\n        out[1] += 1")
    found = run_interpreter(optimize(kernel, target="c").kernel, {"out": np.zeros(48, np.int32)})
    assert found["out"].tolist() == [0, 5] + [0] * 46
