"""The kernels in numba and in tinygrad. Each peer gives its results, and a call that reports its seconds."""

import ast
import copy
import io
import math
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from harness.native import Args, Outputs, timed
from harness.syntax import DTYPES, Kernel

Entry = tuple[Outputs, Callable[[], float]]


def numba(kernel: Kernel, args: Args) -> Entry:
    """The kernel's own source, compiled on one thread. numba widens small integers, so none may wrap."""
    from numba import njit

    body = ast.unparse(_ForNumba().visit(ast.Module(copy.deepcopy(list(kernel.body)), [])))
    lines = [f"def {kernel.name}({', '.join(args)}):", *(f"    {line}" for line in body.splitlines())]
    scope: dict[str, Any] = {name: np.dtype(dtype).type for name, dtype in DTYPES.items()}
    scope |= {"grid": range, "threads": range, "inf": math.inf, "exp": math.exp, "tanh": math.tanh}
    exec("\n".join(lines), scope)
    function = njit(scope[kernel.name], error_model="numpy", fastmath={"contract"})
    outputs = {name: np.array(args[name]) for name in kernel.written}
    function(*(args | outputs).values())
    return outputs, timed(lambda: function(*args.values()))


class _ForNumba(ast.NodeTransformer):
    """Drops assumptions, and makes float literals `f32`: numba would compute in `f64`."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Pass()

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Call(ast.Name("f32"), [node], []) if isinstance(node.value, float) else node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Call(ast.Name("f32"), [node], []) if node.id == "inf" else node


def tinygrad(kernel: Kernel, args: Args) -> Entry:
    """The kernel's entry in `TENSOR_FORMS`. Sizes are constants to tinygrad, and its dispatch is not timed."""
    os.environ.update(DEV="CPU", THREADS="0")  # read on import
    from tinygrad import Context, GlobalCounters, Tensor, TinyJit

    (output,) = kernel.written
    arrays = {name: arg for name, arg in args.items() if isinstance(arg, np.ndarray)}
    scalars = {name: arg for name, arg in args.items() if name not in arrays}
    inputs = {name: Tensor(array.copy()).realize() for name, array in arrays.items() if name != output}
    function = TinyJit(lambda **tensors: TENSOR_FORMS[kernel.name](**tensors, **scalars).contiguous().realize())
    for _ in range(3):  # it compiles, then records, then replays
        result = function(**inputs)

    def measure() -> float:
        GlobalCounters.reset()
        with Context(DEBUG=2), redirect_stdout(io.StringIO()):  # at this level it times each kernel
            function(**inputs)
        return float(GlobalCounters.time_sum_s)

    return {output: result.numpy().reshape(arrays[output].shape)}, measure


def _rope(x: Any, cos_table: Any, sin_table: Any) -> Any:
    low, high = x.reshape(197, 12, 80).chunk(2, dim=2)
    cos, sin = cos_table.unsqueeze(1), sin_table.unsqueeze(1)
    return (low * cos - high * sin).cat(high * cos + low * sin, dim=2)


# The kernels as a user of tinygrad's tensors writes them.
TENSOR_FORMS: dict[str, Callable[..., Any]] = {
    "bias_gelu": lambda x, bias: (x.reshape(197, 768) + bias).gelu(),
    "bias_relu": lambda x, bias, N, C, S: (x.reshape(N, C, S) + bias.reshape(C, 1)).relu(),
    "concat": lambda x, y, **_: x.cat(y, dim=1),
    "conv2d_strided": lambda x, wt: x.unsqueeze(0).conv2d(wt.reshape(12, 3, 7, 7), stride=2, padding=3),
    "conv_transpose": lambda x, wt: x.unsqueeze(0).conv_transpose2d(wt, stride=2, padding=1),
    "depthwise_conv": lambda x, wt, C, **_: x.conv2d(wt.unsqueeze(1), groups=C, padding=1),
    "im2col": lambda x: x.pad((1, 1, 1, 1))._pool((3, 3)).permute(0, 3, 4, 1, 2),
    "matmul": lambda lhs, rhs: lhs.reshape(100, 144) @ rhs.reshape(144, 120),
    "max_pool": lambda x: x.unsqueeze(0).max_pool2d(3, stride=2, padding=1),
    "nchw_to_nhwc": lambda x: x.permute(0, 2, 3, 1),
    "roll": lambda x, sh, sw, **_: x.roll((sh, sw), (1, 2)),
    "rope": _rope,
    "softmax": lambda x: (x * 0.125).softmax(),
    "upsample_nearest": lambda x: x.repeat_interleave(2, dim=1).repeat_interleave(2, dim=2),
}
PEERS: dict[str, Callable[[Kernel, Args], Entry]] = {"tinygrad": tinygrad, "numba": numba}
