import subprocess
import sys

pytest_plugins = ["pytester"]


def test_each_rule_is_a_test_that_fails_with_its_counterexample(pytester):
    pytester.makefile(".rules", mine="good [index, int]: x - x => 0\nbad [index, u8]: x + 1 <= y => x < y")
    result = pytester.runpytest_subprocess("-v")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["mine.rules::good PASSED*", "*mine.rules:2:1: bad *", "*is refuted: at x = 255, y = 0*"]
    )


def test_a_file_that_does_not_parse_is_an_error_at_its_place(pytester):
    pytester.makefile(".rules", mine="typo [indx]: x + 0 => x")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*mine.rules:1:7: indx is not a type*"])


SLIPS = {
    "arrow": "zero [index]: x + 0 -> x",
    "colon": "zero [index] x + 0 => x",
    "bracket": "zero [index: x + 0 => x",
    "indented": "# mine\n  zero [index]: x + 0 => x",
    "width": "zero [i3O]: x + 0 => x",
    "untyped": "zero: x + 0 => x\none [index]: x * 1 => x",
    "marked": "\ufeffzero [index]: x + 0 = x",
}
FOREIGN = {
    "udev": '# a => b\nSUBSYSTEM=="usb", MODE="0666"',
    "snort": 'alert tcp [10.0.0.0/8] any -> any [80:90] (msg:"a => b"; sid:1;)',
    "egg": "comm-add: (+ ?a ?b) => (+ ?b ?a)\nzero [i32]: (+ ?a 0) => ?a",
    "infix": "zero: x + 0 => x",
    "go": "(Add64 (Const64 [c]) (Const64 [d])) => (Const64 [c+d])",
    "polkit": "polkit.addRule((action, subject) => {\n  checks[index] = user => true;\n});",
}


def test_a_slip_in_a_file_of_ours_is_reported(pytester):
    pytester.makefile(".rules", **SLIPS)
    result = pytester.runpytest_subprocess("--continue-on-collection-errors")
    faults = [line.split()[1].partition("::")[0] for line in result.outlines if line.startswith(("ERROR", "FAILED"))]
    assert sorted(faults) == sorted(f"{name}.rules" for name in SLIPS)
    assert result.parseoutcomes()["passed"] == 1  # the rule that follows a slip


def test_another_tools_rule_files_are_left_alone(pytester):
    pytester.makefile(".rules", **FOREIGN)
    (pytester.path / "binary.rules").write_bytes(b"\xff\xfe=>\x00")
    pytester.makepyfile("def test_theirs(): assert True")
    pytester.runpytest_subprocess("-W", "error").assert_outcomes(passed=1)


def test_a_file_that_could_be_either_is_skipped_with_the_reason(pytester):
    pytester.makefile(".rules", lemmas="zero [simp]: x + 0 => x")
    result = pytester.runpytest_subprocess("-rs")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["*lemmas.rules:1:7: simp is not a type*"])


def test_loading_the_plugin_loads_nothing_heavy():
    program = "import sys, eqsat.rules.pytest_plugin; print(sorted({'z3', 'numpy', 'egglog'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
