"""eqsat as another compiler uses it: graphs with opaque nodes go to a process that stays up, and come back by id."""

import json
import runpy
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from random import Random

import jsonschema
import numpy as np
import pytest

import eqsat
from eqsat import InputError
from eqsat.cli import main
from eqsat.ir.interpret import interpret
from eqsat.ir.ops import DECLARED
from eqsat.lang.graph import show_graph

FORMATS = Path(__file__).parent / "formats"
SAMPLE = FORMATS / "graph-v2.json"
SCHEMA = jsonschema.Draft202012Validator(json.loads((files("eqsat.lang") / "graph.schema.json").read_text()))
RULES = """
type tensor_4xf32
op aten_relu(x: tensor_4xf32) -> tensor_4xf32
axiom relu_twice [tensor_4xf32]: aten_relu(aten_relu(x)) => aten_relu(x)
"""


def graph(*nodes, **keys):
    return {"format": "eqsat-graph", "version": 2, "nodes": list(nodes), **keys}


def node(op, id_, *args, **keys):
    return {"op": op, "id": id_, **({"args": list(args)} if args else {}), **keys}


def optimized(request, **options):
    answer = json.loads(eqsat.optimize(eqsat.parse_graph(json.dumps(request)), **options).json())
    eqsat.parse_graph(json.dumps(answer))
    return answer


def by_id(graph):
    return {each["id"]: each for each in graph["nodes"] if "id" in each}


def test_opaque_nodes_pass_through_and_rules_can_name_them():
    request = json.loads(SAMPLE.read_text())
    answer = optimized(request, rules=[RULES])
    for each in (request, answer):
        SCHEMA.validate(each)
    old, new, became = by_id(request), by_id(answer), dict(answer["map"])
    assert [answer[key] for key in ("id", "meta", "types")] == [request[key] for key in ("id", "meta", "types")]
    assert answer["outputs"] == [became[each] for each in request["outputs"]] == ["u", "n", "e", "u"]
    assert (became["rr"], answer["axioms"]) == ("r", ["relu_twice"])
    assert all(new[each] == old[each] for each in ("x", "r", "t"))
    assert new["s"] == old["s"] | {"args": ["r", became["n8"]]}
    assert new["e"] == old["e"] | {"args": [became["p"], "n"]}
    fused = new[became["p"]]
    assert (fused["op"], fused["meta"]) == ("fma", 0) and fused["id"] not in old and "m" not in became


OPS = {
    "add": int.__add__, "sub": int.__sub__, "mul": int.__mul__, "min": min, "max": max,
    "floordiv": lambda a, b: a // b if b else 0, "mod": lambda a, b: a % b if b else 0,
    "lt": int.__lt__, "le": int.__le__, "select": lambda test, a, b: a if test else b,
    "shl": int.__lshift__, "shr": int.__rshift__, "and": int.__and__, "or": int.__or__, "neg": int.__neg__,
    "eq": int.__eq__, "ne": int.__ne__, "not": lambda a: not a,
}  # fmt: skip


def values(graph, point):
    found = dict(point)
    for each in graph["nodes"]:
        args = [found[arg] for arg in each.get("args", ())]
        if each["op"] == "opaque":
            found[each["id"]] = Random(repr((each["kind"], each.get("attrs"), args))).randrange(-50, 50)
        elif each["op"] != "param":
            found[each["id"]] = each["value"] if each["op"] == "const" else OPS[each["op"]](*args)
    return found


def random_graph(rng):
    nodes = [node("param", 0, type="index"), node("param", 1, type="index")]
    nodes += [node("const", 2 + at, type="index", value=value) for at, value in enumerate([0, 1, 4, 8])]
    numbers = [0, 1]
    for _ in range(12):
        op = rng.choice(["add", "sub", "mul", "min", "floordiv", "mod", "select", "opaque", "opaque"])
        args = [
            rng.choice(numbers[-3:]),
            rng.choice(range(2, 6) if op in ("mul", "floordiv", "mod") else [*numbers, 2]),
        ]
        keys = {"kind": "f", "type": "index", "attrs": {"axis": rng.randrange(2)}} if op == "opaque" else {}
        if op == "select":
            nodes.append(node("lt", len(nodes), rng.choice(numbers), rng.randrange(6)))
            args.insert(0, len(nodes) - 1)
        numbers.append(len(nodes))
        nodes.append(node(op, len(nodes), *args, meta=len(nodes), **keys))
    return graph(*nodes, outputs=[numbers[-1], rng.choice(numbers)])


@pytest.mark.parametrize(("engine", "graphs"), [("default", 60), ("plain", 4)])
def test_each_old_value_equals_the_one_that_it_is_mapped_to(engine, graphs):
    replaced = 0
    for rng in map(Random, range(graphs)):
        answer = optimized(
            request := random_graph(rng), engine=engine, effort="quick" if engine == "plain" else "default"
        )
        old, new, became = by_id(request), by_id(answer), dict(answer["map"])
        assert answer["outputs"] == [became[each] for each in request["outputs"]]
        for id_ in old.keys() & new.keys():
            assert (became[id_], new[id_]["op"], new[id_].get("meta")) == (id_, old[id_]["op"], old[id_].get("meta"))
        for _ in range(20):
            point = {0: rng.randint(-12, 12), 1: rng.randint(-12, 12)}
            before, after = values(request, point), values(answer, point)
            assert {id_: before[id_] for id_ in became} == {id_: after[its] for id_, its in became.items()}
        replaced += sum(id_ != its for id_, its in became.items())
    assert replaced >= graphs


def test_operations_that_differ_in_any_way_are_not_merged():
    calls = [
        ("a.b", None),
        ("a_b", None),
        ("a.b", {"k": 1}),
        ("a.b", {"k": 1.0}),
        ("a_b__2", None),
        ("if", 0),
        ("é", None),
    ]
    nodes = [node("opaque", at, "x", kind=kind, type="i1", attrs=attrs) for at, (kind, attrs) in enumerate(calls)]
    again = node("opaque", "again", "x", kind="a.b", type="i1", attrs={"k": 1})
    many = node("opaque", "many", *[0, 1, 2, 3, 4, 5, 6, "again"] * 5, kind="concat", type="i 1")
    nothing = node("opaque", "nothing", kind="weights", type="f32")
    request = graph(
        node("param", "x", type="f32"), *nodes, again, many, nothing, outputs=["many", "nothing"], types=["i1", "i 1"]
    )
    new = by_id(optimized(request))
    assert [(new[at]["kind"], new[at].get("attrs")) for at in range(7)] == calls
    assert new["many"] == many | {"args": [0, 1, 2, 3, 4, 5, 6, 2] * 5}
    assert new["nothing"] == nothing and len(new) == 10


EFFECTS = graph(
    node("const", "two", type="index", value=2),
    node("param", "x", type="i32", shape=["two"]),
    node("local", "scratch", type="i32", shape=["two"]),
    node("range", "i", stop="two", meta="loop"),
    node("load", "before", buffer="x", index=["i"]),
    node("store", "keep", buffer="scratch", index=["i"], value="before", meta="store"),
    node("opaque", "first", "scratch", kind="rand", type="i32", effects=True),
    node("opaque", "second", "scratch", kind="rand", type="i32", effects=True),
    node("load", "after", buffer="x", index=["i"]),
    node("sub", "change", "after", "before", type="i32"),
    node("opaque", "last", "change", kind="report", effects=True),
    node("end", "end", "i", meta="end"),
)


def test_effects_stay_in_order_with_the_memory_that_they_may_touch():
    assert by_id(optimized(EFFECTS)).keys() == by_id(EFFECTS).keys()
    kept = [{key: value for key, value in each.items() if key != "name"} for each in optimized(EFFECTS)["nodes"]]
    assert kept == EFFECTS["nodes"]
    result = eqsat.optimize(kernel := eqsat.parse_graph(json.dumps(EFFECTS)))
    assert result.text().index("arg0[") < result.text().index("rand(") < result.text().rindex("arg0[i]")
    assert result.linear().count("OPAQUE") == 3
    for run in (
        result.c,
        lambda: eqsat.optimize(kernel, target="cuda"),
        lambda: interpret(kernel, {"arg0": np.int32([1, 2])}),
    ):
        with pytest.raises(InputError, match="rand is opaque and has effects"):
            run()


@pytest.mark.parametrize("target", ["portable", "c"])
def test_outputs_may_be_tiles_and_are_parameters_of_the_kernel(target):
    request = graph(
        node("param", "n", type="index"),
        node("arange", "row", shape=[3]),
        node("reshape", "column", "row", shape=[3, 1]),
        node("sub", "table", "column", "row"),
        node("sub", "zeros", "table", "table"),
        node("add", "filled", "zeros", "n"),
        outputs=["table", "filled", "n"],
    )
    out = {f"output{at}": np.zeros(shape, np.int64) for at, shape in enumerate([(3, 3), (3, 3), 1])}
    interpret(eqsat.parse_graph(json.dumps(optimized(request, target=target))), {"arg0": 7, **out})
    assert [each.tolist() for each in out.values()] == [[[0, -1, -2], [1, 0, -1], [2, 1, 0]], [[7] * 3] * 3, [7]]


X = node("param", "x", type="f32")


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (graph(X, node("neg", 1, "x")), "no outputs and no effects"),
        (graph(X, node("neg", 1, "x"), version=1), "no outputs and no effects"),
        (graph(X, outputs=[]), "no outputs and no effects"),
        (graph(X, outputs=[1]), "no node has the id 1"),
        (graph(X, node("relu", 1, "x")), 'write "op": "opaque", "kind": "relu"'),
        (graph(X, node("opaque", 1, "x", kind="f")), 'add "effects": true'),
        (graph(node("param", 1, type="tensor")), 'in the graph\'s "types"'),
        (graph(node("param", 1, type="t"), node("neg", 2, 1), types=["t"]), "not defined on t"),
        (graph(node("param", 1, type="t"), node("cast", 2, 1, type="f32"), types=["t"]), "t cannot be made into f32"),
        (graph(node("const", 1, type="t", value=0), types=["t"]), 'a constant of t is an "opaque" node'),
        (graph(X, {"op": "return"}, outputs=["x"]), "a graph with a `return` cannot"),
        (EFFECTS | {"outputs": ["first"]}, "visible only from there"),
    ],
)
def test_a_wrong_graph_is_refused(request_, cause):
    with pytest.raises(InputError, match=f"^<graph>:1:[0-9]+: .*{cause}"):
        eqsat.parse_graph(json.dumps(request_))


def test_a_graph_of_version_1_is_answered_in_version_1_with_its_ids():
    for path in FORMATS.glob("graph-v1*.json"):
        answer = optimized(request := json.loads(path.read_text()))
        assert answer.keys() == request.keys() and answer["version"] == 1
        old, new = by_id(request), by_id(answer)
        assert {id_: new[id_]["op"] for id_ in old if id_ in new} == {id_: old[id_]["op"] for id_ in old if id_ in new}
        assert {id_ for id_ in old if old[id_]["op"] in ("param", "atomic")} <= new.keys()
    empty = eqsat.parse_kernel("def k(x: f32[2 * n], n: index):\n    assume(n > 1)")
    assert eqsat.parse_graph(show_graph(empty)) == empty


@pytest.mark.parametrize(
    ("command", "good", "key", "expected"),
    [
        (["simplify", "-"], {"id": "a", "vars": {"i": [0, 7]}, "expr": "i % 8"}, "expr", "i"),
        (
            ["opt", "--lines", "-"],
            graph(X, node("neg", 1, "x"), node("neg", 2, 1), outputs=[2], id="a"),
            "outputs",
            ["x"],
        ),
    ],
)
def test_each_line_is_answered_as_it_arrives(command, good, key, expected):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "eqsat.cli", *command], **pipes) as process:

        def ask(line):
            process.stdin.write(line)
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        line = json.dumps(good).encode()
        assert (first := ask(b"\xef\xbb\xbf" + line + b"\r\n"))[key] == expected and first["id"] == "a"
        assert ask(b'\n# nothing\n{"id": 5}\n').items() >= {("id", 5)}
        assert ask(b'{"id": 6, "a": "\xff"}\n') == {
            "id": 6,
            "error": ask(b'{"id": 6, "a": "\xff"}\n')["error"].replace(":6", ":5"),
        }
        for _ in range(1000):  # more than the pipe of standard error holds
            assert ask(b"[" * 200 + b"\n")["error"].startswith("<stdin>:")
        out, _ = process.communicate(line)
        assert (json.loads(out), process.returncode) == (first, 2)


def test_a_file_of_graphs_can_be_answered_with_code_and_leaves_no_declaration(tmp_path, capsys):
    requests = [
        graph(X, node("opaque", 1, "x", kind=f"fusion_{at}", type="f32"), outputs=[1], id=at) for at in range(2)
    ]
    (path := tmp_path / "graphs.jsonl").write_text("\n".join(map(json.dumps, requests)))
    known = dict(DECLARED)
    with pytest.raises(SystemExit, match="0"):
        main(["opt", str(path), "--emit", "kernel"])
    answers = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [each["id"] for each in answers] == [0, 1] and "output0[0] = fusion_1(arg0)" in answers[1]["kernel"]
    assert known == DECLARED


def test_the_example_client(capsys):
    runpy.run_path(str(FORMATS.parents[1] / "examples/client.py"))
    assert capsys.readouterr().out.splitlines()[0] == "10 nodes became 4: replace %2 by %i, %4 by %3"


def test_verify_does_not_leave_an_opaque_effect_out(tmp_path, capsys):
    (path := tmp_path / "effects.json").write_text(json.dumps(EFFECTS))
    with pytest.raises(SystemExit, match="2"):
        main(["verify", str(path)])
    assert "rand is opaque and has effects" in capsys.readouterr().err
