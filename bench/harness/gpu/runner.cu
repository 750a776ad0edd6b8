// `UNIT check|bare SECONDS CASE...` runs those cases, from the folder's root, and stops at the first that fails.
//
// `check` puts fences around the buffers, runs each small trial again on buffers that are aligned no better than they
// must be, and times the large trial. `bare` is for a sanitizer: small trials alone, with nothing around the buffers.
// `folder.py` says what is in a case's plan.
#include "runner.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

using Bytes = std::string;
using Launch = cudaError_t (*)(const uint64_t *);

static const size_t FENCE = 4096;  // bytes: a block's worth of stores
static const char FENCE_BYTE = 0x5a;
static const double BATCH_MS = 10, TIMING_MS = 100;  // of launches between two events, and in all for one form

struct Argument {
    std::string name, type;
    size_t size, alignment;  // of an element, and of a buffer's address; 0 for a scalar
    double tolerance;        // 0 for any type but a float
    bool is_written;
    Bytes before, expected;
};

struct Trial {
    bool is_timed, is_against_baseline;
    Bytes printed;
    std::vector<Argument> arguments;
};

static std::string doing;  // for the message of a fault

[[noreturn]] static void fail(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    fprintf(stderr, "fault: %s: ", doing.c_str());
    vfprintf(stderr, format, rest);
    fprintf(stderr, "\n");
    exit(1);
}

static void must(cudaError_t error) {
    if (error) fail("CUDA error %d, %s", (int)error, cudaGetErrorString(error));
}

static Bytes contents(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) fail("%s cannot be read", path.c_str());
    return Bytes(std::istreambuf_iterator<char>(file), {});
}

static std::vector<Trial> read_trials(const std::string &name) {
    const Bytes data = contents("data/" + name + ".bin");
    std::ifstream plan("data/" + name + ".plan");
    const auto piece = [&] {
        size_t start = 0, length = 0;
        if (!(plan >> start >> length) || start + length > data.size()) fail("its data is cut short");
        return data.substr(start, length);
    };
    size_t trial_count = 0, count = 0, length = 0;
    if (!(plan >> trial_count) || !trial_count) fail("it has no plan");
    std::vector<Trial> trials(trial_count);
    for (Trial &trial : trials) {
        plan >> trial.is_timed >> trial.is_against_baseline >> count;
        trial.printed = piece();
        trial.arguments.resize(count);
        for (Argument &each : trial.arguments) {
            plan >> each.name >> each.type >> each.size >> each.alignment >> each.tolerance >> each.is_written >> length;
            const Bytes pattern = piece();
            while (each.before.size() < length * each.size) each.before += pattern;
            each.before.resize(length * each.size);
            each.expected = piece();
        }
    }
    return trials;
}

// A trial's arguments on the device.
class Placed {
    const Trial &trial;
    const size_t fence;
    std::vector<void *> allocations;

  public:
    std::vector<uint64_t> words;

    Placed(const Trial &trial, size_t fence, bool is_skewed) : trial(trial), fence(fence) {
        for (const Argument &each : trial.arguments) {
            words.push_back(0);
            if (!each.alignment) {
                memcpy(&words.back(), each.before.data(), each.size);
                continue;
            }
            const size_t start = fence + (is_skewed ? each.alignment : 0);
            const Bytes whole = Bytes(start, FENCE_BYTE) + each.before + Bytes(fence, FENCE_BYTE);
            allocations.push_back(nullptr);
            must(cudaMalloc(&allocations.back(), std::max<size_t>(whole.size(), 1)));
            must(cudaMemcpy(allocations.back(), whole.data(), whole.size(), cudaMemcpyHostToDevice));
            words.back() = (uint64_t)allocations.back() + start;
        }
        words.push_back(0);
    }

    ~Placed() {
        for (void *each : allocations) must(cudaFree(each));
    }

    Bytes fetch(size_t place) const {
        const Argument &each = trial.arguments[place];
        Bytes whole(each.before.size() + 2 * fence, 0);
        must(cudaMemcpy(&whole[0], (char *)words[place] - fence, whole.size(), cudaMemcpyDeviceToHost));
        if (whole.substr(0, fence) + whole.substr(whole.size() - fence) != Bytes(2 * fence, FENCE_BYTE))
            fail("it stores outside %s", each.name.c_str());
        return whole.substr(fence, each.before.size());
    }
};

static uint64_t bits_at(const Bytes &bytes, size_t at, size_t size) {
    uint64_t bits = 0;
    memcpy(&bits, &bytes[at], size);
    return bits;
}

static double number(const std::string &type, uint64_t bits) {
    if (type == "f64") return check_from_word<double>(bits);
    if (type == "f32") return check_from_word<float>(bits);
    if (type == "bf16") return check_from_word<float>(bits << 16);
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double finite = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NAN : INFINITY);
}

// All NaNs are one value. A buffer that the kernel does not write must keep its bits.
static void compare(const Argument &argument, const Bytes &found, bool is_exact) {
    const Bytes &expected = argument.is_written ? argument.expected : argument.before;
    const char *const name = argument.name.c_str();
    if (found == expected) return;
    if (found.size() != expected.size()) fail("the plan has no result for %s", name);
    for (size_t at = 0; at < found.size(); at += argument.size) {
        const unsigned long long got = bits_at(found, at, argument.size), wanted = bits_at(expected, at, argument.size);
        if (got == wanted) continue;
        const size_t element = at / argument.size;
        if (!argument.tolerance || !argument.is_written) fail("%s[%zu] is 0x%llx, but should be 0x%llx", name, element, got, wanted);
        const double x = number(argument.type, got), y = number(argument.type, wanted);
        const bool is_near = !is_exact && isfinite(y) && fabs(x - y) <= argument.tolerance * (1 + fabs(y));
        if (!is_near && !(isnan(x) && isnan(y))) fail("%s[%zu] is %.17g, but should be %.17g", name, element, x, y);
    }
}

// Gives what the kernel prints, which the device holds back until the host waits.
static Bytes run_once(Launch launch, const Placed &placed) {
    fflush(stdout);
    FILE *const file = tmpfile();
    const int terminal = dup(1);
    if (!file || terminal < 0 || dup2(fileno(file), 1) < 0) fail("its output cannot be captured");
    must(launch(placed.words.data()));
    must(cudaDeviceSynchronize());
    fflush(stdout);
    dup2(terminal, 1), close(terminal);
    rewind(file);
    Bytes text;
    for (int letter; (letter = getc(file)) != EOF;) text += (char)letter;
    fclose(file);
    return text;
}

static void check(const CheckForm &form, const Trial &trial, size_t fence, bool is_skewed) {
    const Placed placed(trial, fence, is_skewed);
    const Bytes printed = run_once(form.launch, placed);
    for (size_t place = 0; place < trial.arguments.size(); place++)
        if (trial.arguments[place].alignment) compare(trial.arguments[place], placed.fetch(place), form.is_exact);
    if (printed != trial.printed) {
        const size_t at = std::mismatch(printed.begin(), printed.end(), trial.printed.begin(), trial.printed.end()).first - printed.begin();
        fail("what it prints is wrong from byte %zu on: %.40s", at, printed.c_str() + at);
    }
}

static void expect_as(const CheckForm &baseline, Trial &trial, size_t fence) {
    const Placed placed(trial, fence, false);
    trial.printed = run_once(baseline.launch, placed);
    bool has_changed = false;
    for (size_t place = 0; place < trial.arguments.size(); place++) {
        Argument &each = trial.arguments[place];
        if (!each.is_written) continue;
        each.expected = placed.fetch(place);
        has_changed |= each.expected != each.before;
    }
    if (!has_changed) fail("it stores nothing, so there is nothing to compare with");
}

// The median over batches of launches. The first launch warms up, and says how many fill a batch.
static double microseconds(Launch launch, const uint64_t *words) {
    cudaEvent_t start, stop;
    must(cudaEventCreate(&start)), must(cudaEventCreate(&stop));
    const auto batch = [&](int launches) {
        float ms;
        must(cudaEventRecord(start, 0));
        for (int count = 0; count < launches; count++) must(launch(words));
        must(cudaEventRecord(stop, 0));
        must(cudaDeviceSynchronize());
        must(cudaEventElapsedTime(&ms, start, stop));
        return (double)ms;
    };
    const int launches = (int)std::clamp(BATCH_MS / batch(1), 1.0, 500.0);
    std::vector<double> times;
    for (double spent = 0; spent < TIMING_MS && times.size() < 25; spent += times.back()) times.push_back(batch(launches));
    must(cudaEventDestroy(start)), must(cudaEventDestroy(stop));
    std::sort(times.begin(), times.end());
    return times[times.size() / 2] / launches * 1000;
}

static __global__ void nothing() {}

static cudaError_t launch_nothing(const uint64_t *) {
    nothing<<<1, 1>>>();
    return cudaGetLastError();
}

// The last of the forms is the one that is timed.
static void race(const CheckForm &baseline, const CheckForm &ours, const Trial &trial) {
    const double before = microseconds(baseline.launch, Placed(trial, FENCE, false).words.data());
    const double after = microseconds(ours.launch, Placed(trial, FENCE, false).words.data());
    must(launch_nothing(nullptr));  // the first launch of a kernel loads it
    printf("time\t%s\t%.3f\t%.3f\t%.3f\n", ours.name, before, after, microseconds(launch_nothing, nullptr));
}

static void run_case(const std::string &name, bool is_bare) {
    const CheckForm *baseline = nullptr;
    std::vector<const CheckForm *> forms;
    for (const CheckForm *form = check_forms; form->name; form++) {
        if (form->name != name) continue;
        if (strcmp(form->label, "baseline")) forms.push_back(form);
        else baseline = form;
    }
    doing = name;
    if (forms.empty()) fail("this unit has no such case");
    const size_t fence = is_bare ? 0 : FENCE;
    int number = 0;
    for (Trial &trial : read_trials(name)) {
        const std::string which = "trial " + std::to_string(++number) + ", ";
        if (trial.is_timed && is_bare) continue;
        doing = which + "baseline";
        if (trial.is_against_baseline) expect_as(*baseline, trial, fence);
        for (const CheckForm *form : forms) {
            doing = which + form->label;
            check(*form, trial, fence, false);
            doing += ", least alignment";
            if (!is_bare && !trial.is_timed) check(*form, trial, fence, true);
        }
        doing = which + "timing";
        if (trial.is_timed) race(*baseline, *forms.back(), trial);
    }
}

int main(int count, char **words) {
    doing = "usage";
    if (count < 4) fail("%s check|bare SECONDS CASE...", words[0]);
    for (int at = 3; at < count; at++) {
        alarm(atoi(words[2]));  // ends the process, and the driver then ends its kernel
        run_case(words[at], !strcmp(words[1], "bare"));
    }
    printf("finished\n");
}
