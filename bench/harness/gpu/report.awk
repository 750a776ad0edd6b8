# Reads cases.tsv, and then verdicts and times. Prints Markdown, writes report.json, and exits as run.sh says.
# A case has passed only if every pass that applies to it says so.

FILENAME == "cases.tsv" {
    names[++count] = $1; group[$1] = $2; has_shared[$1] = $4; exact[$1] = $5; baseline[$1] = $6; sizes[$1] = $7
    if (!total[$2]++) groups[++group_count] = $2
    next
}
$1 == "verdict" { judged[$2, $3] = 1; if ($4 != "" && !($2 in fault)) fault[$2] = $3 ": " $4 }
$1 == "time" { before[$2] = $3; after[$2] = $4; empty[$2] = $5 }

function quoted(text) {
    gsub(/\\/, "&&", text); gsub(/"/, "\\\"", text); gsub(/[^ -~]/, "?", text)
    return text == "" ? "null" : "\"" text "\""
}

function is_timed(name) { return (name in after) && !(name in fault) && after[name] > 0 }

# A launch takes some time whatever it does, so a shorter kernel's time says little about its code.
function is_short(name) { return before[name] < 2 * empty[name] }

function judge(    pass_count, passes, n, p, name) {
    pass_count = split(ENVIRON["PASSES"], passes, " ")
    for (n = 1; n <= count; n++) {
        name = names[n]
        for (p = 1; p <= pass_count; p++)
            if (!((name, passes[p]) in judged) && !(name in fault) && (passes[p] != "racecheck" || has_shared[name]))
                fault[name] = passes[p] ": it has no result"
        if (name in fault) { failed++; failed_in[group[name]]++ }
        else if (exact[name]) exact_in[group[name]]++
    }
}

function print_times(    n, name, ratio, kinds, kind_count, logs, terms) {
    print "| kernel | sizes | baseline | baseline µs | eqsat µs | speed-up |\n| --- | --- | --- | --- | --- | --- |"
    for (n = 1; n <= count; n++) {
        if (!is_timed(name = names[n])) continue
        ratio = before[name] / after[name]
        printf "| %s | %s | %s | %.1f | %.1f | %.2f%s |\n", name, sizes[name], baseline[name], before[name], after[name],
            ratio, is_short(name) ? " (short)" : ""
        if (is_short(name)) continue
        if (!terms[baseline[name]]++) kinds[++kind_count] = baseline[name]
        logs[baseline[name]] += log(ratio)
    }
    print "\nA short kernel's baseline takes less than two empty launches. The means leave those out.\n"
    print "| baseline | kernels | speed-up, geometric mean |\n| --- | --- | --- |"
    for (n = 1; n <= kind_count; n++)
        printf "| %s | %d | %.2f |\n", kinds[n], terms[kinds[n]], exp(logs[kinds[n]] / terms[kinds[n]])
    print ""
}

function print_groups(    n, name) {
    print "| group | cases | passed | of those, bit for bit |\n| --- | --- | --- | --- |"
    for (n = 1; n <= group_count; n++) {
        name = groups[n]
        printf "| %s | %d | %d | %d |\n", name, total[name], total[name] - failed_in[name], exact_in[name]
    }
    print ""
}

function write_json(file,    n, name) {
    printf "{\"device\": %s, \"architecture\": %s, \"driver\": %s, \"nvcc\": %s,\n", quoted(ENVIRON["DEVICE"]),
        quoted(ENVIRON["GPU_ARCH"]), quoted(ENVIRON["DRIVER"]), quoted(ENVIRON["TOOLKIT"]) > file
    printf " \"ran\": %s, \"sanitized\": %s, \"passed\": %d, \"failed\": %d, \"cases\": [\n", has_run ? "true" : "false",
        is_sanitized ? "true" : "false", has_run ? count - failed : 0, failed > file
    for (n = 1; n <= count; n++) {
        name = names[n]
        printf "  {\"name\": %s, \"group\": %s, \"exact\": %s, \"fault\": %s", quoted(name), quoted(group[name]),
            exact[name] ? "true" : "false", quoted((name in fault) ? fault[name] : "") > file
        if (is_timed(name))
            printf ", \"sizes\": %s, \"baseline\": %s, \"baseline_us\": %s, \"eqsat_us\": %s, \"empty_us\": %s",
                quoted(sizes[name]), quoted(baseline[name]), before[name], after[name], empty[name] > file
        print (n < count ? "}," : "}") > file
    }
    print "]}" > file
}

END {
    has_run = ENVIRON["NO_DEVICE"] == ""
    is_sanitized = has_run && ENVIRON["NO_SANITIZER"] == ""
    judge()
    write_json("report.json")
    if (has_run) {
        printf "%s, %s, nvcc %s, a driver for CUDA %s\n\n", ENVIRON["DEVICE"], ENVIRON["GPU_ARCH"], ENVIRON["TOOLKIT"], ENVIRON["DRIVER"]
        print_times()
        print_groups()
    }
    for (n = 1; n <= count; n++) if (names[n] in fault) print "- FAILED " names[n] ", " fault[names[n]]
    if (failed) print ""
    if (has_run) {
        print (is_sanitized ? "compute-sanitizer ran memcheck and racecheck." : "compute-sanitizer did not run: " ENVIRON["NO_SANITIZER"] ".")
        printf "%d of %d cases passed.\n", count - failed, count
    } else {
        printf "%d of %d cases were built for %s.\n", count - failed, count, ENVIRON["GPU_ARCH"]
        print "Nothing ran, since no GPU can be used: " ENVIRON["NO_DEVICE"] "."
    }
    exit failed ? 1 : has_run ? 0 : 3
}
