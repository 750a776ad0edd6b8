"""A compiler that keeps eqsat running, sends it graphs, and reads the answers by id."""

import json
import subprocess
import sys

# (i * 8 + 3) // 8 is i, so the two rows are one.
NODES = [
    {"op": "param", "id": "%table", "type": "tensor<?x64xf32>"},
    {"op": "param", "id": "%i", "type": "index"},
    {"op": "const", "id": "%c8", "type": "index", "value": 8},
    {"op": "const", "id": "%c3", "type": "index", "value": 3},
    {"op": "mul", "id": "%0", "args": ["%i", "%c8"]},
    {"op": "add", "id": "%1", "args": ["%0", "%c3"]},
    {"op": "floordiv", "id": "%2", "args": ["%1", "%c8"]},
    {"op": "opaque", "id": "%3", "kind": "my.row", "args": ["%table", "%i"], "type": "tensor<64xf32>", "meta": "a:7"},
    {"op": "opaque", "id": "%4", "kind": "my.row", "args": ["%table", "%2"], "type": "tensor<64xf32>", "meta": "a:8"},
    {"op": "opaque", "id": "%5", "kind": "my.dot", "args": ["%3", "%4"], "type": "f32", "meta": "a:9"},
]
TYPES = ["tensor<?x64xf32>", "tensor<64xf32>"]

command = [sys.executable, "-m", "eqsat.cli", "opt", "--lines", "-q", "-"]
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as eqsat:
    for outputs in (["%5"], ["%2", "%4"]):
        request = {"format": "eqsat-graph", "version": 2, "types": TYPES, "nodes": NODES, "outputs": outputs}
        print(json.dumps(request), file=eqsat.stdin, flush=True)
        answer = json.loads(eqsat.stdout.readline())
        if "error" in answer:
            sys.exit(answer["error"])
        replaced = [f"{old} by {new}" for old, new in answer["map"] if old != new]
        print(f"{len(NODES)} nodes became {len(answer['nodes'])}: replace {', '.join(replaced)}")
