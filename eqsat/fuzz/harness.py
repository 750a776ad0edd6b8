"""Runs many kernels' C as one program: one run of the compiler is far quicker than many."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from eqsat.codegen.machine import c_type, stored
from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.kernel import Buffer, Kernel, name_of
from eqsat.ir.source import InputError
from eqsat.runtime.compiler import compiler

SANITIZERS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
_WARNINGS = ("-Wall", "-Wextra", "-Werror")

# A request is a case's number, a count, and that many blocks of bytes, each after its size. The reply is the blocks.
_DRIVER = """
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int64_t next(void) {
    int64_t number;
    if (fread(&number, sizeof number, 1, stdin) != 1) exit(0);
    return number;
}

static void call(int64_t which, void **args) {
    (void)args;
    alarm(20);  // ends a loop that has become endless
    switch (which) {
        CASES
    }
}

#ifdef GUARD_PAGES
// Once with each block just after a page that cannot be touched, and once just before one, and on a small stack.
static void run(int64_t which, int64_t count, void **args, const size_t *sizes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    setrlimit(RLIMIT_STACK, &(struct rlimit){256 << 10, 256 << 10});
    void *copies[count];
    for (int at_end = 0; at_end < 2; at_end++) {
        for (int k = 0; k < count; k++) {
            const size_t room = (sizes[k] / page + 1) * page;
            char *const start = (char *)mmap(0, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
            mprotect(start, room, PROT_READ | PROT_WRITE);
            copies[k] = memcpy(at_end ? start + room - sizes[k] : start, args[k], sizes[k]);
        }
        call(which, copies);
    }
    for (int k = 0; k < count; k++) memcpy(args[k], copies[k], sizes[k]);
}
#else
#define run(which, count, args, sizes) call(which, args)
#endif

int main(void) {
    for (;;) {
        const int64_t which = next(), count = next();
        void *args[count];
        size_t sizes[count];
        for (int k = 0; k < count; k++) {
            sizes[k] = next();
            args[k] = malloc(sizes[k]);  // an allocation each, so that ASan sees any access outside it
            if (fread(args[k], 1, sizes[k], stdin) != sizes[k]) return 1;
        }
        run(which, count, args, sizes);
        for (int k = 0; k < count; k++) {
            fwrite(args[k], 1, sizes[k], stdout);
            free(args[k]);
        }
        fflush(stdout);
    }
}
"""


@dataclass(frozen=True)
class Call:
    kernel: Kernel  # whose name no other call has
    source: str
    args: Mapping[str, Any]

    @property
    def arrays(self) -> dict[str, Array]:
        return {name_of(p): np.asarray(self.args[name_of(p)], dtype(p.type)) for p in self.kernel.params}


def sanitized() -> dict[str, list[str]]:
    """The command that builds with UBSan and ASan, under a name for reports."""
    return {"compiled C": [*compiler(), "-O1", *SANITIZERS]}


def vectorized() -> dict[str, list[str]]:
    """The same for each of gcc and clang that is installed, at its most ambitious and with guard pages."""
    names = filter(shutil.which, ["gcc", "clang"])
    return {f"C from {name}": [name, "-O3", "-march=native", "-DGUARD_PAGES"] for name in names}


def every_build() -> dict[str, list[str]]:
    return sanitized() | vectorized()


def run_calls(calls: Sequence[Call], command: list[str]) -> list[dict[str, Array] | str]:
    """For each call, its arguments afterwards, or else what went wrong."""
    with TemporaryDirectory(prefix="eqsat-") as scratch:
        program = Path(scratch, "cases")
        if not (complaint := _build(calls, command, program)):
            return list(_run(calls, program))
    if len(calls) <= 1:
        return [f"it does not compile: {complaint}"] * len(calls)
    half = len(calls) // 2
    return run_calls(calls[:half], command) + run_calls(calls[half:], command)


def check_compiler() -> None:
    """Raises `InputError` unless the C compiler has the sanitizers."""
    with TemporaryDirectory(prefix="eqsat-") as scratch:
        complaint = _build((), [*compiler(), "-O1", *SANITIZERS], Path(scratch, "empty"))
    if complaint:
        raise InputError(f"fuzzing needs a C compiler with UBSan and ASan: set CC to one\n{complaint}")


def _build(calls: Sequence[Call], command: list[str], program: Path) -> str:
    """The compiler's complaint, if it has one."""
    cases = [f"case {number}: {_invocation(call.kernel)}; break;" for number, call in enumerate(calls)]
    text = "\n".join(call.source for call in calls) + _DRIVER.replace("CASES", "\n".join(cases))
    command = [*command, *_WARNINGS, "-x", "c", "-", "-o", str(program), "-lm"]
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace")
    return _gist(done.stderr, done.returncode) if done.returncode else ""


def _invocation(kernel: Kernel) -> str:
    casts = ["" if isinstance(p, Buffer) else f"*({c_type(stored(p.type))} *)" for p in kernel.signature]
    args = [f"{cast}args[{position}]" for position, cast in enumerate(casts)]
    target = f"*({c_type(stored(kernel.result.type))} *)args[{len(args)}] = " if kernel.result else ""
    function = f"(__typeof__(&{kernel.name}) volatile){{{kernel.name}}}"  # so that it is not inlined, as in a library
    return f"{target}{function}({', '.join(args)})"


def _run(calls: Sequence[Call], program: Path) -> Iterator[dict[str, Array] | str]:
    """A fault ends the program, which then starts again at the next call."""
    pending = [(number, call.arrays) for number, call in enumerate(calls)]
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # that needs ptrace, which containers often forbid
    while pending:
        requests = b"".join(_request(number, list(arrays.values())) for number, arrays in pending)
        done = subprocess.run([program], input=requests, capture_output=True, env=environment)
        replies = BytesIO(done.stdout)
        while pending:
            _, arrays = pending.pop(0)
            if replies.tell() + sum(array.nbytes for array in arrays.values()) > len(done.stdout):
                yield _gist(done.stderr.decode(errors="replace"), done.returncode)
                break
            yield {name: np.frombuffer(replies.read(a.nbytes), a.dtype).reshape(a.shape) for name, a in arrays.items()}


def _request(number: int, arrays: list[Array]) -> bytes:
    blocks = [np.int64(array.nbytes).tobytes() + array.tobytes() for array in arrays]
    return np.array([number, len(arrays)], np.int64).tobytes() + b"".join(blocks)


def _gist(messages: str, status: int) -> str:
    lines = [line for line in messages.splitlines() if "error" in line.lower()]
    return lines[0] if lines else messages.strip() or f"it ended with status {status}"
