"""The commands, as a user meets them. Only what needs a process of its own gets one."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from eqsat import pipeline
from eqsat.cli import batch, main
from eqsat.cli.streams import result_stream
from eqsat.ir.source import InputError
from eqsat.ir.values import ONE, TRUE, ZERO
from eqsat.rules.prover import proofs
from eqsat.rules.prover.verdict import Verdict
from eqsat.targets import TARGETS

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "eqsat.cli"]
GATHER = """\
def gather(x: f32[n], out: f32[64], n: index):
    assume(1 <= n <= 64)
    for i in range(64):
        out[i] = x[(i * 4 + 2) // 4 * i % n]  # [bold]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("gather.py").write_text(GATHER)


@pytest.fixture
def eqsat(capsys):
    def run(*args):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, args)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def many_rows(count):
    lines = [{"id": k, "vars": {"i": [0, 99]}, "expr": f"(i * {k + 2} + 1) // {k + 2} + {k}"} for k in range(count)]
    Path("many.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "many.jsonl"


def test_version(eqsat):
    assert eqsat("--version").out.startswith("eqsat 0.")


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [(["--help"], {"numpy", "egglog", "rich"}), (["simplify", "i + 0"], {"rich", "z3", "highspy"})],
)
def test_a_small_job_imports_little(args, unwanted):
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], *args], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported and not imported & unwanted


# simplify


def test_one_expression(eqsat):
    done = eqsat("simplify", "i * 4 + j < 64", "--var", "i=0:15", "--var", "j=0:3", "--check")
    assert (done.status, done.out) == (0, "True\n") and "1 proved" in done.err


def test_an_expression_may_start_with_a_minus_and_hold_the_letters_of_options(eqsat):
    done = eqsat("simplify", "-row + seq + row", "-q")
    assert (done.out, done.err) == ("seq\n", "")


def test_the_example_expressions(eqsat):
    answers = {row["id"]: row["expr"] for row in rows(eqsat("simplify", EXAMPLES / "expressions.jsonl").out)}
    assert [answers[name] for name in ("round-trip", "lane", "mask", "assumed")] == ["i", "t", "True", "i"]
    assert answers["wraps"] != "True" and answers["fuses"] == "fma(a, b, c)"


def test_a_bad_row_gets_an_error_and_the_others_their_answers(eqsat):
    Path("in.jsonl").write_text('{"id": 1, "expr": "1 + k"}\n\nnot json\n{"id": 3, "expr": "2 + 2"}\n')
    done = eqsat("simplify", "in.jsonl")
    first, second, third = rows(done.out)
    assert done.status == 2 and third == {"id": 3, "expr": "4"}
    assert first["id"] == 1 and first["error"].startswith("in.jsonl:1:24: ")
    assert second["id"] is None and second["error"].startswith("in.jsonl:3:")


def test_jobs_do_not_change_the_answers():
    one, two = (subprocess.check_output([*COMMAND, "simplify", many_rows(24), "-q", "-j", jobs]) for jobs in "12")
    assert one == two and [row["id"] for row in rows(one)] == list(range(24))


def test_check_exits_1_with_a_counterexample_if_the_result_is_wrong(eqsat, monkeypatch):
    monkeypatch.setattr(batch, "solve", lambda problem, settings: ZERO)
    done = eqsat("simplify", "i // 7", "--var", "i=0:7", "--check")
    assert done.status == 1 and "at i = 7, the input is 1 and the result is 0" in done.err


# Rules


def test_added_rules_run_and_can_be_left_out(eqsat):
    args = ["simplify", "~a & a - 1 | a & -a", "--var", "a=u32", "--rules", EXAMPLES / "bits.rules"]
    assert eqsat(*args).out == "a ^ a - 1\n"
    assert "&" in eqsat(*args, "--without", "through_lowest_bit").out


def test_a_rule_set_can_be_left_out(eqsat):
    assert eqsat("simplify", "i // 3 // 5").out == "i // 15\n"
    assert eqsat("simplify", "i // 3 // 5", "--without", "divmod").out == "i // 3 // 5\n"


def test_a_refuted_rule_is_refused_even_if_trusted(eqsat):
    Path("my.rules").write_text("halve [i32]: x * 2 // 2 => x\n")
    done = eqsat("simplify", "x", "--rules", "my.rules", "--trust", "halve")
    assert done.status == 2 and "my.rules:1:" in done.err and "refuted" in done.err


def test_an_undecided_rule_runs_only_if_trusted(eqsat, monkeypatch):
    monkeypatch.setattr(proofs, "prove_rule", lambda rule: [Verdict(rule.name, "index", "unknown")])
    Path("my.rules").write_text("fermat [index]: x * x * x * x * x % 5 => x % 5\n")
    args = ["simplify", "x * x * x * x * x % 5", "--rules", "my.rules"]
    assert "--trust fermat" in eqsat(*args).err
    assert eqsat(*args, "--trust", "fermat").out == "x % 5\n"


# opt


@pytest.mark.parametrize(
    ("form", "mark"),
    [("c", "void gather("), ("cuda", "gather_launch("), ("json", '"gather"'), ("kernel", "def g"), ("linear", "STORE")],
)
def test_each_form_goes_to_the_output_file(eqsat, form, mark):
    done = eqsat("opt", "gather.py", "--emit", form, "-o", "out", "-q")
    assert (done.status, done.out, done.err) == (0, "", "") and mark in Path("out").read_text()


@pytest.mark.parametrize("terminal", [False, True])
def test_the_summary_shows_what_is_left_with_the_users_own_line(eqsat, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "dumb")
    summary = eqsat("opt", "gather.py", "--without", "loops").err
    assert "cost " in summary and "gather.py:4: left in an inner loop: division by n" in summary
    assert GATHER.splitlines()[3].strip() in summary


def test_set_keeps_the_signature_and_drops_the_division(eqsat):
    done = eqsat("opt", "gather.py", "--emit", "kernel", "--set", "n=8")
    assert done.out.startswith(GATHER.splitlines()[0]) and "assume(n == 8)" in done.out
    assert "divisions 0 → 0" in done.err and "% n" not in done.out


def test_check_proves_the_changes_to_a_kernel(eqsat):
    done = eqsat("opt", "gather.py", "--emit", "kernel", "--check")
    assert done.status == 0 and "proved" in done.err


def test_check_writes_nothing_if_a_change_is_wrong(eqsat, monkeypatch):
    right = pipeline.optimize

    def wrong(*args, **keywords):
        result = right(*args, **keywords)
        result.context.changes[:] = [(ONE, ZERO, TRUE)]
        return result

    monkeypatch.setattr(pipeline, "optimize", wrong)
    done = eqsat("opt", "gather.py", "--check", "-q")
    assert (done.status, done.out) == (1, "") and "different: 1 → 0" in done.err


def test_an_error_names_its_place_and_leaves_the_output_as_it_was(eqsat):
    Path("bad.py").write_text(GATHER.replace("out[i]", "out[j]"))
    Path("out.c").write_text("precious")
    done = eqsat("opt", "bad.py", "-o", "out.c")
    assert done.status == 2 and done.err.startswith("error: bad.py:4:13: ") and "out[j]" in done.err
    assert Path("out.c").read_text() == "precious"


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o664])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_old_output_keeps_its_mode_and_links(eqsat, mode, link):
    (old := Path("old")).write_text("longer than the result")
    old.chmod(mode)
    os.utime(old, (0, 0))
    if link:
        link("old", "link")
    assert eqsat("simplify", "i + 0", "-o", "link" if link else "old").status == 0
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("i\n", mode)
    assert old.stat().st_mtime > 0 and not list(Path().glob(".*"))
    assert not link or old.samefile("link")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_an_old_output_keeps_its_owner(eqsat):
    (old := Path("old")).touch()
    os.chown(old, 1234, 5678)
    eqsat("simplify", "i + 0", "-o", old)
    assert (old.read_text(), old.stat().st_uid, old.stat().st_gid) == ("i\n", 1234, 5678)


def test_a_new_output_has_the_mode_that_the_umask_gives():
    name = "n" * 255
    subprocess.run([*COMMAND, "simplify", "i + 0", "-o", name], umask=0o027, check=True)
    assert Path(name).stat().st_mode & 0o777 == 0o640


def test_a_descriptor_as_the_output_is_written_through():
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        subprocess.run([*COMMAND, "simplify", "i + 0", "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_text() == "before\ni\n"


@pytest.mark.parametrize("linked", [False, True])
def test_a_write_that_fails_halfway_leaves_the_old_output(linked):
    (old := Path("old")).write_text("precious")
    if linked:
        os.link(old, "link")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(InputError, match="cannot write it"), result_stream(old) as stream:
            print("result" * 100, file=stream, flush=linked)  # a linked file fails later, as the draft is copied
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.read_text() == "precious" and not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("value", "cause"),
    [('gcc "', "CC is set to"), ("gcc \\", "CC is set to"), ("''", "CC names ''"), ("./gather.py", "cannot run")],
)
def test_a_malformed_compiler_command_is_explained(eqsat, monkeypatch, value, cause):
    Path("gather.py").chmod(0o755)
    monkeypatch.setenv("CC", value)
    done = eqsat("bench", "gather.py", "--arg", "n=8")
    assert done.status == 2 and done.err.startswith(f"error: {cause}")


@pytest.mark.parametrize(("command", "file"), [("opt", "gather.py"), ("simplify", EXAMPLES / "expressions.jsonl")])
def test_a_byte_order_mark_and_crlf_change_nothing(eqsat, command, file):
    copy = Path("windows" + Path(file).suffix)
    copy.write_bytes(b"\xef\xbb\xbf" + Path(file).read_bytes().replace(b"\n", b"\r\n"))
    assert eqsat(command, copy).out == eqsat(command, file).out != ""


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("opt missing.py", "missing.py"),
        ("opt gather.py -o gather.py", "also an input"),
        ("opt gather.py -o no/such/folder.c", "cannot write"),
        ("opt gather.py --emit rust", "--emit"),
        ("opt gather.py --kernel other", "other"),
        ("opt gather.py --set n", "write n=128"),
        ("opt gather.py --set n=1.5", "must be an integer"),
        ("opt gather.py --set n=99", "gather.py:2:"),
        ("opt gather.py --set x=1", "no scalar parameter x"),
        ("opt gather.py --without nothing", "nothing"),
        ("opt gather.py --rules missing.rules", "missing.rules"),
        ("verify gather.py --set n=3 --arg n=4", "two values"),
        ("verify gather.py --arg n=0", "does not hold"),
        ("verify gather.py --seed -1", "--seed"),
        ("bench gather.py", "--arg n=..."),
        ("bench gather.py --threads 0", "--threads"),
        ("simplify i --var i=5:1", "lower bound"),
        ("simplify i --var i=0:1:2", "write i=0:63"),
        ("simplify i --jobs 0", "--jobs"),
        ("simplify --chek", "--chek"),
        ("simplify missing.jsonl", "missing.jsonl"),
        ("fuzz --kernels -1", "--kernels"),
    ],
)
def test_bad_usage_exits_2_and_says_why(eqsat, args, message):
    done = eqsat(*args.split())
    assert (done.status, done.out) == (2, "") and message in done.err


# verify and bench


@pytest.mark.parametrize("kernel", sorted(EXAMPLES.glob("kernels/*.py")), ids=lambda path: path.stem)
def test_the_example_kernels_verify(eqsat, kernel):
    done = eqsat("verify", kernel, "--float", "strict", "--trials", 3)
    assert done.status == 0 and "agree bit for bit in 3 trials" in done.out


def test_bench_reports_both_times_and_their_agreement(eqsat):
    done = eqsat("bench", "gather.py", "--set", "n=5", "--json")
    (race,) = rows(done.out)
    assert done.status == 0 and race["agree"] and race["scalars"] == {"n": 5} and race["threads"] == 1
    assert race["speedup"] == race["literal_seconds"] / race["optimized_seconds"]


@pytest.mark.parametrize("command", ["verify", "bench"])
def test_wrong_c_exits_1(eqsat, monkeypatch, command):
    monkeypatch.setattr(pipeline.Optimized, "c", lambda _: "void gather(float *x, float *out, long n) { *out = 9; }")
    done = eqsat(command, "gather.py", "--arg", "n=5")
    assert done.status == 1 and "out[0] is 9.0, but should be" in done.out


# Processes and pipes


def test_output_does_not_depend_on_the_hash_seed():
    command = [*COMMAND, "opt", ROOT / "bench" / "kernels" / "roll.py", "-q"]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second


def test_a_graph_can_be_piped_back_in(eqsat):
    graph = eqsat("opt", "gather.py", "--emit", "json").out
    assert "void gather(" in subprocess.check_output([*COMMAND, "opt", "-", "-q"], input=graph, text=True)


@pytest.mark.parametrize("args", [["simplify", "i + 0"], ["rules", "--json"]])
def test_a_closed_pipe_is_silent(args):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *args], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_is_silent_and_leaves_no_process():
    command = [sys.executable, "-u", *COMMAND[1:], "simplify", many_rows(5000), "-j", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    def as_in_a_terminal():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it in background jobs

    with subprocess.Popen(command, **pipes, preexec_fn=as_in_a_terminal) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        _, messages = process.communicate()  # which ends only when every process has let go of the pipes
    assert (process.returncode, messages) == (130, b"")


@pytest.mark.parametrize("command", ["opt", "simplify"])
def test_the_saturated_egraph_is_exported_for_extract(eqsat, command):
    source = EXAMPLES / ("kernels/blur.py" if command == "opt" else "expressions.jsonl")
    assert eqsat(command, source, "--egraph", "saturated.json").out == eqsat(command, source).out
    assert json.loads(eqsat("extract", "saturated.json", "--json").out)["cost"] > 0


def test_verify_exits_1_on_a_race_and_names_its_line(eqsat):
    Path("race.py").write_text("def k(x: f32[8], out: f32[1]):\n    for i in grid(8):\n        out[0] += x[i]\n")
    done = eqsat("verify", "race.py")
    assert done.status == 1 and done.out.startswith("race.py:3:9: a race: one block writes")


def test_a_level_can_be_made_sequential(eqsat):
    kernel = EXAMPLES / "kernels" / "block_sum.py"
    assert "threadIdx" not in eqsat("opt", kernel, "--emit", "cuda", "--sequential", "threads").out
    done = eqsat("opt", kernel, "--sequential", "warps")
    assert done.status == 2 and "sequential must be one of grid, threads" in done.err


@pytest.mark.parametrize("emit", ["c", "cuda", "linear"])
@pytest.mark.parametrize("name", ["tiled_matmul", "tile_add"])
def test_every_stage_can_be_printed(eqsat, name, emit):
    path = EXAMPLES / "kernels" / f"{name}.py"
    plain, shown = (eqsat("opt", path, "--emit", emit, "-q", *more) for more in ([], ["--print-after", "all"]))
    target = TARGETS["portable" if emit == "linear" else emit]
    listings = [listing.split("\n") for listing in shown.err.split("# after ")[1:]]
    assert [lines[0] for lines in listings] == [stage.name for stage in (*target.stages, *target.finish)]
    assert all(lines[1].startswith(f"def {name}(") for lines in listings)
    assert shown.out == plain.out


def test_one_stage_is_printed_by_its_name(eqsat):
    path = EXAMPLES / "kernels" / "scale.py"
    assert "//" in eqsat("opt", path, "-q", "--print-after", "merge").err
    assert "//" not in eqsat("opt", path, "-q", "--print-after", "split").err
    wrong = eqsat("opt", path, "--print-after", "spread")
    assert wrong.status == 2 and "the stages here are check, straighten" in " ".join(wrong.err.split())
