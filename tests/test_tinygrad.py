import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from emitted import needs
from tinygrad import Context, Tensor, TinyJit, UOp, Variable, dtypes
from tinygrad.uop.ops import KernelInfo

import eqsat.tinygrad
from eqsat import InputError, load_kernel, optimize

SPECIAL = np.array([-np.inf, -1e30, -3.5, -0.0, 0.0, 1e-30, 0.75, 200, 1e30, np.inf, np.nan] * 7, np.float32)


@pytest.fixture(autouse=True)
def on_the_cpu():
    needs("clang")  # tinygrad's device does not open without it
    with Context(DEV="CPU", PARALLEL=0, NUM_CPU_THREADS=1):
        yield
    eqsat.tinygrad.disable()


@pytest.fixture
def report():
    report = eqsat.tinygrad.enable()
    yield report
    assert report.taken
    assert not report.refused


def random(*shape):
    return np.random.default_rng(shape).uniform(-2, 2, shape).astype(np.float32)


def on_both(function, *arrays):
    """What tinygrad gives alone, and what it gives with eqsat, which must take every kernel."""
    theirs = function(*map(Tensor, arrays)).numpy()
    report = eqsat.tinygrad.enable()
    ours = function(*map(Tensor, arrays)).numpy()
    assert report.taken
    assert not report.refused
    return ours, theirs


def run_python(*arguments, **settings):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"DEV": "CPU"} | settings
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


LAYERS = {
    "convolution": (lambda x, w: x.conv2d(w, padding=1, stride=2).relu(), (1, 2, 7, 7), (3, 2, 3, 3)),
    "pooling": (lambda x: x.max_pool2d(3, 2, padding=1), (1, 2, 7, 7)),
    "attention": (lambda x: x.scaled_dot_product_attention(x, x, is_causal=True), (2, 5, 4)),
    "two reductions": (lambda x, y: x.sum(1) * y.prod(1), (5, 9), (5, 3)),
    "gradient": (lambda x, w: (x @ w).tanh().sum().gradient(w)[0], (3, 4), (4, 5)),
    "gather": (lambda x: x[Tensor([3, -1, 0, 9])], (5, 3)),
    "power": (lambda x, y: x.abs() ** y, (9,), (9,)),
    "movement": (lambda x: x.flip(1).pad((1, 2), value=7).cat(x, dim=1).T.contiguous(), (3, 4)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_give_what_tinygrad_gives(name):
    function, *shapes = LAYERS[name]
    np.testing.assert_allclose(*on_both(function, *(random(*shape) for shape in shapes)), 1e-5, 1e-6)


@pytest.mark.parametrize(
    "function",
    [Tensor.exp2, Tensor.log2, Tensor.sin, Tensor.relu, Tensor.max, lambda x: x - x.flip(0), lambda x: x * (x > 1)],
    ids=range(7),
)
def test_infinities_and_nans_are_kept(function):
    np.testing.assert_allclose(*on_both(function, SPECIAL), 1e-6)


def test_a_quotient_is_rounded_once(report):
    x = np.arange(1, 65, dtype=np.float32)
    assert np.array_equal((Tensor(np.outer(x, x)) / Tensor(x[:, None])).numpy(), np.tile(x, (64, 1)))


@pytest.mark.parametrize("type_", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_wrap_and_divide_as_in_numpy(type_, report):
    info = np.iinfo(type_)
    a, b = np.array([info.min, info.max, info.min + 5, 17], type_), np.array([3, 7, 2, 5], type_)

    def mixed(a, b):
        return (a // b + a % b) ^ (a >> 2) ^ (a * b < a) * b ^ info.max

    assert mixed(Tensor(a), Tensor(b)).tolist() == mixed(a, b).tolist()


@pytest.mark.parametrize("dtype", [*dtypes.fp8s, dtypes.half, dtypes.double], ids=str)
def test_a_float_is_stored_as_tinygrad_stores_it(dtype):
    ours, theirs = on_both(lambda x: x.cast(dtype).contiguous().double(), random(32))
    assert np.array_equal(ours, theirs)


def test_bf16_rounds_to_even(report):
    x = Tensor([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-7]).cast(dtypes.bfloat16).realize()
    assert (x + x).float().tolist() == [2, 2 + 2**-5, 2 + 2**-6]


def test_a_chain_of_f16_arithmetic_does_not_overflow_halfway(report):
    a, b, c = (Tensor(np.array([each], np.float16)) for each in (512, 256, 1024))
    assert (a * b / c).numpy() == 128


def test_bools_have_arithmetic(report):
    a, b = Tensor([False, False, True, True]), Tensor([False, True, False, True])
    assert Tensor.stack(a + b, a * b, a < b).tolist() == [[0, 1, 1, 1], [0, 0, 0, 1], [0, 1, 0, 0]]


def test_random_numbers_are_the_same():
    def drawn():
        Tensor.manual_seed(5)
        return Tensor.rand(6)

    assert np.array_equal(*on_both(drawn))


def test_a_jit_assigns_in_place_and_takes_symbolic_sizes(report):
    rows, memory = random(8, 4), Tensor.zeros(8, 4).contiguous().realize()

    @TinyJit
    def step(row, place):
        memory[place : place + 1].assign(row).realize()
        return memory[: place + 1].mean(0).realize()

    for place in range(8):
        found = step(Tensor(rows[place : place + 1]).realize(), Variable("place", 0, 7).bind(place))
        np.testing.assert_allclose(found.numpy(), rows[: place + 1].mean(0), 1e-5, 1e-6)
    assert report.taken <= 3


def test_shards_on_two_devices(report):
    x = random(4, 6)
    sharded = Tensor(x).shard(("CPU:0", "CPU:1"), axis=0)
    np.testing.assert_allclose((sharded + Tensor.arange(4).reshape(4, 1)).sum(0).numpy(), x.sum(0) + 6, 1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' compilers lack OpenMP")
def test_threads_share_a_kernel_and_a_forked_child_runs_it_alone(tmp_path):
    script = tmp_path / "threads.py"
    script.write_text("""
import os, numpy as np, psutil
from tinygrad import Tensor
x = Tensor(np.ones((512, 512), "f4")).realize()
before = psutil.Process().num_threads()
assert (x.sum(1).numpy() == 512).all()
print(psutil.Process().num_threads() - before, flush=True)
if os.fork() == 0:
    os._exit(not (x.sum(1).numpy() == 512).all())
assert os.wait()[1] == 0
""")
    done = run_python("-m", "eqsat.tinygrad", script, NUM_CPU_THREADS="3", PARALLEL="0")
    assert (done.returncode, done.stdout) == (0, "2\n"), done.stderr


def test_a_script_runs_unchanged_in_workers_and_then_from_the_cache(tmp_path):
    (tmp_path / "beside.py").write_text("COUNT = 9")
    (script := tmp_path / "sums.py").write_text("""
import os, sys, beside
os.environ["DEFAULT_FLOAT"] = "double"
from tinygrad import Tensor
sums = [Tensor([1.0] * n).sum() for n in range(2, 2 + beside.COUNT)]
Tensor.realize(*sums)
print(sum(each.item() for each in sums), sums[0].dtype, sys.argv[1:])
sys.exit(3)
""")
    settings = {"EQSAT_CACHE": str(tmp_path / "cache"), "PARALLEL": "2"}
    for cached in (0, 9):
        done = run_python("-m", "eqsat.tinygrad", script, "--float", "its own", **settings)
        assert (done.returncode, done.stdout) == (3, "54.0 dtypes.double ['--float', 'its own']\n"), done.stderr
        assert done.stderr.strip() == f"eqsat took 9 of 9 kernels, {cached} from its cache"


def test_a_pickled_jit_runs_in_a_process_that_never_enabled_eqsat(tmp_path, report):
    step = TinyJit(lambda x: (x * 3).realize())
    for _ in range(2):
        step(Tensor([1, 2]).realize())
    (path := tmp_path / "step.pickle").write_bytes(pickle.dumps(step))
    code = "import pickle, sys, tinygrad as t; print(pickle.load(open(sys.argv[1], 'rb'))(t.Tensor([4, 5])).tolist())"
    assert run_python("-c", code, path).stdout == "[12, 15]\n"


def test_the_cache_tells_options_and_edited_rules_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path))
    rules = tmp_path / "my.rules"

    def is_cached(**options):
        report = eqsat.tinygrad.enable(**options)
        assert (Tensor([1.0, 2.0]) + 1).tolist() == [2, 3]
        return report.cached == 1

    assert [is_cached(), is_cached(), is_cached(float="strict")] == [False, True, False]
    for text in ("mine [i32]: x & x => x", "mine [i32]: x | x => x"):
        rules.write_text(text)
        assert [is_cached(rules=[rules]), is_cached(rules=[rules])] == [False, True]


def test_a_compiler_without_the_vectors_gets_plain_loops(monkeypatch, report):
    x, y = Tensor(a := random(16, 32)).realize(), Tensor(b := random(32, 64)).realize()
    monkeypatch.setenv("CC", f"{needs('gcc')} -U__GNUC__ -D__GNUC__=11 -D__builtin_shufflevector=absent")
    np.testing.assert_allclose((x @ y).numpy(), a @ b, 1e-4, 1e-4)


def test_kernels_are_written_as_graphs_for_both_targets(tmp_path):
    eqsat.tinygrad.enable(graphs=tmp_path / "new")
    (Tensor(random(6, 3)) @ Tensor(random(3, 5))).realize()
    (path,) = (tmp_path / "new").iterdir()
    kernel = load_kernel(path)
    assert path.name.startswith(f"{kernel.name}_")
    assert "void r_6_5_3(" in optimize(kernel, target="c").c()
    assert "__global__" in optimize(kernel, target="cuda").cuda()


def test_a_kernel_that_eqsat_cannot_take_goes_to_tinygrad_with_the_reason():
    def doubled(out, x):
        i = UOp.range(3, 0)
        return out[i].store(x[i] * 2).end(i).sink(arg=KernelInfo(opts_to_apply=()))

    report = eqsat.tinygrad.enable()
    assert Tensor.empty(3).custom_kernel(Tensor([1.0, 2.0, 3.0]), fxn=doubled)[0].tolist() == [2, 4, 6]
    assert str(report).splitlines() == [
        "eqsat took 0 of 1 kernel, 0 from its cache",
        "  1 left to tinygrad: its author has chosen its loops",
    ]


def test_a_view_that_overlaps_the_output_goes_to_tinygrad():
    report, x = eqsat.tinygrad.enable(), Tensor(np.arange(100)).realize()
    view = x[1:51].contiguous().realize()
    x[:50].assign(view * 2).realize()
    assert x[:50].tolist() == list(range(2, 102, 2))
    assert list(report.refused) == ["an output shares memory with another of its buffers"]


def test_the_parts_of_a_jits_one_arena_do_not_overlap(report):
    step = TinyJit(lambda x: (((x + 1).contiguous() * 2).contiguous() - 3).realize())
    assert [step(Tensor([n, 0]).realize()).tolist()[0] for n in range(3)] == [-1, 1, 3]


def test_another_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"0\.14, but tinygrad 0\.140 is installed"):
        patch.setattr(eqsat.tinygrad, "version", lambda _: "0.140")
        eqsat.tinygrad.enable()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"float": "quick"}, "float must be"), ({"target": "cuda"}, "no option target"), ({"costs": len}, "a function")],
)
def test_a_bad_option_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        eqsat.tinygrad.enable(**options)
