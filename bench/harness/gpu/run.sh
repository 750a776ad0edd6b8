#!/bin/sh
# Builds the kernels in this folder, runs them on the first GPU, and writes report.md and report.json.
#
#   NVCC, SANITIZER  the programs, if not nvcc and compute-sanitizer on PATH. An empty SANITIZER leaves that out
#   GPU_ARCH         what to build for, if not the GPU that is there, or sm_80 with none
#   JOBS             how many builds run at once, if not one for each core
#   PATIENCE         seconds for one case, if not 120
#
# The exit status is 0 if all passed, 1 if something failed, 2 if nothing could be built, and 3 if there is no GPU.
set -u
cd "$(dirname "$0")" || exit 2
export NVCC="${NVCC:-nvcc}" SANITIZER="${SANITIZER-compute-sanitizer}" PATIENCE="${PATIENCE:-120}" LC_ALL=C
JOBS=${JOBS:-$(getconf _NPROCESSORS_ONLN)}
SANITIZER_JOBS=$((JOBS < 4 ? JOBS : 4)) # each takes memory on the device

compile() { "$NVCC" -O3 -std=c++17 "$@"; }

# cases UNIT PASS. Races are looked for where there is shared memory.
cases() { awk -F '\t' -v unit="$1" -v pass="$2" '$3 == unit && (pass != "racecheck" || $4) { print $1 }' cases.tsv; }

units() { awk -F '\t' '$3 && !seen[$3]++ { print $3 }' cases.tsv; }

# verdict CASE PASS CAUSE. With no cause it passed.
verdict() { printf 'verdict\t%s\t%s\t%s\n' "$1" "$2" "$3"; }

build() {
    cause=
    compile "-arch=$GPU_ARCH" -I. "units/$1.cu" out/runner.o -o "out/$1" >"out/$1.build.log" 2>&1 ||
        cause="its unit does not build: see out/$1.build.log"
    for name in $(cases "$1" build); do verdict "$name" build "$cause"; done
}

# attempt UNIT PASS LOG CASE... Prints any times, or sets `cause` and fails.
attempt() {
    program=out/$1 tool=$2 log=out/$3.$2.log cause=
    shift 3
    if [ "$tool" = check ]; then
        "$program" check "$PATIENCE" "$@"
    else
        "$SANITIZER" "--tool=$tool" --error-exitcode=9 "$program" bare "$PATIENCE" "$@"
    fi >"$log" 2>&1 </dev/null
    status=$?
    if [ $status = 0 ] && grep -qx finished "$log"; then # a sanitizer's status may hide a crash
        awk '$1 == "time"' "$log"
        return
    fi
    cause=$(awk 'sub(/^fault: /, "") || !/COMPUTE-SANITIZER/ && sub(/^=+ /, "") { print; exit }' "$log")
    [ $status = 142 ] && cause="it did not end in $PATIENCE s"
    cause="${cause:-it ended with status $status}: see $log"
    return 1
}

# A unit's cases share a process, since a GPU takes long to start. After a fault, each gets its own.
run() {
    unit=$1 pass=$2
    # shellcheck disable=SC2046
    set -- $(cases "$unit" "$pass")
    [ $# -gt 0 ] && [ -x "out/$unit" ] || return 0
    if attempt "$unit" "$pass" "$unit" "$@" || [ $# = 1 ]; then
        for name; do verdict "$name" "$pass" "$cause"; done
        return
    fi
    together=$cause
    for name; do
        attempt "$unit" "$pass" "$name" "$name" || together=
        verdict "$name" "$pass" "$cause"
    done
    [ -z "$together" ] || for name; do verdict "$name" "$pass" "its unit failed, though no case does alone: $together"; done
}

# each PASS JOBS
each() {
    echo "$1 ..." >&2
    passes="$passes $1"
    units | xargs -r -n 1 -P "$2" sh run.sh "$1"
}

report() {
    cat out/*.tsv | PASSES=$passes awk -F '\t' -f report.awk cases.tsv faults.tsv - >report.md
    status=$?
    cat report.md
    exit $status
}

case ${1-} in
build) build "$2" >"out/$2.build.tsv"; exit 0 ;;
check | memcheck | racecheck) run "$2" "$1" >"out/$2.$1.tsv"; exit 0 ;;
?*) echo "run.sh takes no arguments: its first lines list its settings" >&2; exit 2 ;;
esac

if ! command -v "$NVCC" >/dev/null; then
    echo "$NVCC was not found: install the CUDA toolkit, or set NVCC" >&2
    exit 2
fi
rm -rf out report.md report.json
mkdir out || exit 2
: >out/none.tsv
export TOOLKIT DEVICE='' DRIVER='' NO_DEVICE='' NO_SANITIZER=''
TOOLKIT=$("$NVCC" --version | sed -n 's/.*release \([0-9.]*\).*/\1/p')

# -arch=native needs a GPU, so a program asks the driver.
compile -w device.cu -o out/device || exit 2
if found=$(out/device 2>&1); then
    read -r native DRIVER DEVICE <<END
$found
END
else
    native=sm_80 NO_DEVICE=${found:-the driver does not answer}
fi
export GPU_ARCH="${GPU_ARCH:-$native}"
compile "-arch=$GPU_ARCH" -c runner.cu -o out/runner.o && compile "-arch=$GPU_ARCH" device.cu -o out/device || exit 2

passes=
each build "$JOBS"
[ -n "$NO_DEVICE" ] || found=$(out/device inside 2>&1) || NO_DEVICE="$DEVICE runs no kernel for $GPU_ARCH: $found"
[ -z "$NO_DEVICE" ] || report
each check 1

accepts() { "$SANITIZER" --error-exitcode=9 out/device "$1" >"out/sanitizer.$1.log" 2>&1; }
if [ -z "$SANITIZER" ]; then
    NO_SANITIZER="it was turned off"
elif ! command -v "$SANITIZER" >/dev/null; then
    NO_SANITIZER="it was not found"
elif ! accepts inside; then
    NO_SANITIZER="it fails on a correct kernel here: see out/sanitizer.inside.log"
elif accepts outside; then
    NO_SANITIZER="it misses a store outside a buffer here"
else
    each memcheck "$SANITIZER_JOBS"
    each racecheck "$SANITIZER_JOBS"
fi
report
