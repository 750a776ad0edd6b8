"""Takes nvcc's command line, with one CUDA file at most, and builds for the CPU shim. Undefined behaviour traps."""

import re
import subprocess
import sys
from pathlib import Path

FLAGS = ["-ffp-contract=off", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error", "-w"]


def translated(cuda, architecture=90):
    """As C++. Host code takes the helpers' branches for the device too."""
    text = re.sub(r"([\w:]+(?:<[\w, ]*>)?)<<<(.*?)>>>", r"launch(\1, \2)", cuda)
    text = re.sub(r'\basm\("([\w.]+) ([^"]*);"(.*)\);', _instruction, text)
    barriers = "#define BARRIERS\n" if re.search(r"__sync|_sync\(", text) else ""
    return f"{barriers}#define __CUDA_ARCH__ {architecture}0\n#include <cuda_runtime.h>\n{text}"


def _instruction(asm):
    name, holes, constraints = asm.groups()
    operands = re.findall(r'"[=+]?\w"\((\w+)\)', constraints)
    return f"ptx_{name.replace('.', '_')}({re.sub(r'%(.)', lambda hole: operands[int(hole[1])], holes)});"


def main(words):
    if words == ["--version"]:
        print("the CPU shim, release 0")
        return 0
    command, text = ["c++", *FLAGS, f"-I{Path(__file__).parent}"], ""
    for word in words:
        if word.endswith(".cu"):
            text = translated(Path(word).read_text("utf-8"), *re.findall(r"-arch=sm_(\d+)", " ".join(words)))
            command += ["-iquote", str(Path(word).parent), "-xc++", "-", "-xnone"]
        elif not word.startswith(("-arch=", "-Xcompiler")):
            command.append("-O1" if word == "-O3" else word)
    return subprocess.run(command, input=text, encoding="utf-8").returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
