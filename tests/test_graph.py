import json
import re
from importlib.resources import files
from pathlib import Path
from random import Random

import jsonschema
import numpy as np
import pytest

from eqsat.files import load_kernel
from eqsat.fuzz.generate_kernels import random_kernel
from eqsat.ir.interpret import interpret
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError
from eqsat.lang.graph import parse_graph, show_graph
from eqsat.lang.graph_nodes import NODES, schema
from eqsat.lang.kernel import parse_kernel
from eqsat.lang.printer import show_kernel

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "tests/formats/graph-v1.json"
TILES = SAMPLE.with_stem("graph-v1-tiles")
EXAMPLE = ROOT / "examples/graph.json"
PUBLISHED = json.loads((files("eqsat.lang") / "graph.schema.json").read_text())


def edited(old, new):
    assert SAMPLE.read_text().count(old) == 1
    return SAMPLE.read_text().replace(old, new)


def test_the_published_schema_is_the_one_that_the_reader_uses():
    assert schema() == PUBLISHED, "write eqsat.lang.graph_nodes.schema() to eqsat/lang/graph.schema.json"


def test_the_schema_takes_our_graphs_and_refuses_wrong_ones():
    jsonschema.Draft202012Validator.check_schema(PUBLISHED)
    validator = jsonschema.Draft202012Validator(PUBLISHED)
    kernels = [load_kernel(SAMPLE), *(parse_kernel(random_kernel(Random(seed))[0]) for seed in range(3))]
    for text in [SAMPLE.read_text(), TILES.read_text(), EXAMPLE.read_text(), *map(show_graph, kernels)]:
        validator.validate(json.loads(text))
    assert not validator.is_valid(json.loads(edited('"xor"', '"nand"')))
    assert not validator.is_valid(json.loads(edited('"step"', '"stride"')))


def test_the_version_1_samples_have_every_kind_of_node_and_keep_their_meaning():
    nodes = [node for path in SAMPLE.parent.glob("graph-v1*.json") for node in json.loads(path.read_text())["nodes"]]
    assert {NODES[node["op"]] for node in nodes} == set(NODES.values()) - {NODES["opaque"]}
    interpret(load_kernel(TILES), {"x": (x := np.arange(10, 14))}, (printed := []).append)
    assert (x.tolist(), printed) == ([12, 13, 11, 10], ["thread 0: 13\n", "thread 1: 10\n"])
    for kernel in (load_kernel(SAMPLE), parse_kernel(show_kernel(load_kernel(SAMPLE)))):
        out, bits = np.ones((2, 3), np.float32), np.zeros(2, np.uint64)
        interpret(kernel, {"x": np.float32([[1, 2, -3], [4, 5, 6]]), "out": out, "bits": bits, "n": 2})
        assert out.tobytes() == np.float32([[2, -0.0, -0.0], [5, 6, -np.inf]]).tobytes()
        assert bits.tolist() == [0, 2**64 - 2]


def test_the_manual_shows_the_example_and_what_it_means():
    page = (ROOT / "docs/graph.md").read_text(encoding="utf-8")
    assert EXAMPLE.read_text() in page
    assert show_kernel(load_kernel(EXAMPLE)) in page
    assert all(f"`{op}`" in page for op in NODES)


def test_kernels_come_back_from_their_graphs_unchanged():
    texts = [path.read_text() for path in sorted((ROOT / "bench/kernels").glob("*.py"))]
    for text in texts + [random_kernel(Random(seed))[0] for seed in range(40)]:
        kernel = parse_kernel(text)
        again = parse_graph(graph := show_graph(kernel))
        assert rename_apart(again) == rename_apart(kernel)
        assert show_graph(again) == graph


@pytest.mark.parametrize(
    "constant",
    ["u64(18446744073709551615)", "i64(-2**63)", "f32(-0.0)", "f16(0.1)", "bf16(nan)", "f64(5e-324)", "f64(-inf)"],
)
def test_constants_are_exact(constant):
    kernel = parse_kernel(f"def k(out: {constant.partition('(')[0]}[1]):\n    out[0] = {constant}")
    assert parse_graph(show_graph(kernel)) == kernel


def test_a_long_chain_listed_backwards_needs_no_recursion():
    graph = json.loads(EXAMPLE.read_text())
    graph["nodes"][-2]["value"] = 3000
    graph["nodes"] += [{"op": "neg", "id": id_, "args": [id_ - 1]} for id_ in range(3000, 3, -1)]
    assert show_graph(parse_graph(json.dumps(graph))).count('"neg"') == 2997


@pytest.mark.parametrize(
    ("old", "new", "place", "cause"),
    [
        ('"version": 1', '"version": 3', "1:27", "version 3 of eqsat-graph"),
        ('"eqsat-graph"', '"onnx"', "1:2", "not a kernel graph"),
        ('"sample"', '"f(); int g"', "1:41", "cannot be a name"),
        ('{"op": "else"},', '{"op": "else"}', "25:3", "malformed"),
        ('"xor"', '"xorr"', "49:3", "'xorr' is not an op: did you mean xor?"),
        ('"step": -1', '"stride": -1', "10:67", "unknown field `stride`"),
        ('"step": -1', '"step": "-1"', "10:67", "Expected `int`, got `str`"),
        ('"step": -1', '"step": 0', "10:3", "step cannot be 0"),
        ('"stop": "one"', '"stop": "one", "step": 2', "8:3", "starts at 0"),
        ('"kind": "grid", ', "", "8:3", "inside a `grid`"),
        ('"name": "v"', '"name": "lambda"', "20:3", "cannot be a name"),
        ('"name": "out"', '"name": "x"', "3:3", "two parameters are called x"),
        ('"id": "two"', '"id": "one"', "34:3", "already used on line 33"),
        ('["r bits", "ones"]', '["r bits", "twos"]', "49:3", "no node has the id 'twos'"),
        ('["r bits", "ones"]', '["r bits", "flipped"]', "49:3", "depends on itself"),
        ('["r bits", "ones"]', '["r bits", "one"]', "49:3", "u64 and index do not mix"),
        ('["r bits", "ones"]', '["r bits", "x"]', "49:3", "'x', on line 2, is not a value"),
        ('["r bits", "ones"]', '["r bits"]', "49:3", "takes 2 operands"),
        ('["parity"], "type": "bool"', '["parity"]', "47:3", '"type" to convert it to'),
        ('"one"], "type": "index"', '"one"], "type": "i32"', "27:3", "gives index, not i32"),
        ('"value": 3', '"value": 3.5', "35:3", "3.5 is not a value of index"),
        ('"18446744073709551615"', '"18446744073709551616"', "39:3", "does not fit in u64"),
        ('["r"], "value": "flipped"', '["c"], "value": "flipped"', "30:3", "uses 'c', which is defined on line 10"),
        ('["r"], "value": "flipped"', '["offset"], "value": "flipped"', "30:3", "uses 101"),
        ('"value": "zero"', '"value": 106', "15:3", "uses 101, which is defined on line 17"),
        ('"shape": ["n"]', '"shape": ["r"]', "4:3", "uses 'r'"),
        ('"shape": ["three"]', '"shape": ["n"]', "9:3", "must be literals"),
        ('["r"], "value": "flipped"', '["r", "r"], "value": "flipped"', "30:3", "takes one subscript, not 2"),
        ('["r"], "value": "flipped"', '["odd"], "value": "flipped"', "30:3", "must be an integer"),
        ('"value": "flipped"', '"value": "one"', "30:3", "'one' is index, but u64 is needed"),
        ('"args": [105]', '"args": [100]', "26:3", "innermost open nodes, here 105"),
        ('"args": ["r", "t"]', '"args": ["t"]', "7:3", "never closed"),
        ('"op": "do", "condition": 102', '"op": "assume", "condition": 102', "19:3", "only loads and values"),
        ('"op": "assume", "condition": "some rows"', '"op": "else"', "6:3", "directly inside an `if`"),
    ],
)
def test_a_wrong_graph_is_refused_with_its_place_and_cause(old, new, place, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as caught:
        parse_graph(edited(old, new), "g.json")
    assert str(caught.value.place) == f"g.json:{place}"


def test_a_variable_cannot_be_set_by_many_instances():
    graph = json.loads(SAMPLE.read_text())
    variable = next(node for node in graph["nodes"] if node.get("id") == "k")
    graph["nodes"] = [variable, *(node for node in graph["nodes"] if node is not variable)]
    with pytest.raises(InputError, match="race to set 'k'"):
        parse_graph(json.dumps(graph))


@pytest.mark.parametrize("sample", [SAMPLE, TILES])
def test_a_damaged_graph_is_read_or_refused_with_a_line(sample):
    rng, pieces = Random(0), re.split(r'("[^"]*"|-?\d+)', sample.read_text())
    for _ in range(300):
        damaged = list(pieces)
        damaged[rng.randrange(len(pieces))] = rng.choice([*pieces[1::2], "", "null", "[]", "1e999", '"\\ud800"'])
        try:
            parse_kernel(show_kernel(parse_graph("".join(damaged))))
        except InputError as error:
            assert error.place.file == "<graph>" and error.place.line and error.place.column


def test_lines_of_comment_are_ignored(tmp_path):
    (tmp_path / "graph").write_text("// by hand\n" + EXAMPLE.read_text().replace("\n", "\n  # a node\n"))
    assert load_kernel(tmp_path / "graph") == load_kernel(EXAMPLE)
