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


def test_another_tools_rule_files_are_left_alone(pytester):
    pytester.makefile(".rules", udev='SUBSYSTEM=="usb", MODE="0666"')
    pytester.runpytest_subprocess().assert_outcomes()


def test_loading_the_plugin_loads_nothing_heavy():
    program = "import sys, eqsat.rules.pytest_plugin; print(sorted({'z3', 'numpy', 'egglog'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
