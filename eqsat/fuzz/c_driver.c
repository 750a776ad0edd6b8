// Calls old_f and new_f on the same data, and compares all that they can reach. Follows the declarations of both.
// Each trial has a process of its own. It says "defined" once the original is through, and then "same" if all is.
#include <fenv.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 4096, MIDDLE = 1024, TRIALS = 32 };  // with pages of 4 KiB, one starts at each MIDDLE
static struct {
    _Alignas(1 << 16) float floats[4][LENGTH];
    int c[LENGTH];
    unsigned char d[4 * LENGTH];
    item e[LENGTH];
    _Alignas(1 << 16) float grid[48][WIDTH];  // from here on, nothing is guarded
    float result[2], *rows[64];
    int total;
    view v;
} now, wanted;
static unsigned long long state;
static char *touched[256];
static int touches;

static int below(int limit) { return state = state * 6364136223846793005ull + 1, (state >> 33) % limit; }
static int size(int is_odd) { return is_odd ? below(9) - 3 : 1 + below(below(2) ? 11 : 40); }
static void plain(float *x, int count) { for (int i = 0; i < count; i++) if (isnan(x[i])) x[i] = NAN; }
static void guard(int access) { mprotect(&now, (char *)now.grid - (char *)&now, access); }
static void open_page(char *page) { mprotect(page, getpagesize(), PROT_READ | PROT_WRITE); }

// The original opens each page as it touches it. The new function gets those pages and no others.
static void touch(int number, siginfo_t *fault, void *context) {
    char *const at = fault->si_addr;
    if (at < (char *)&now || at >= (char *)(now.e + LENGTH)) _exit(0);  // it has left the arrays
    open_page(touched[touches++] = at - (uintptr_t)at % getpagesize());
}

// How far before the start of a page an array starts, so that its first or last element is often at the edge.
static int lead(int n, int m, int pitch) {
    const int likely[] = {0, 0, n, n, m, m, n + 1, n * m, n * pitch, m + 2, WIDTH, below(64)};
    return abs(likely[below(12)]) % MIDDLE;
}

// Whether every operation on floats was exact.
static int run(int trial, double (*f)(PARAMETERS)) {
    state = trial;
    memset(&now, 0, sizeof now);
    const int overlaps = trial % 4 == 1, is_odd = trial % 8 == 2, has_nans = trial % 8 == 3;
    for (int i = 0; i < LENGTH; i++) {
        for (int k = 0; k < 4; k++) {
            const float number = MAY_FUSE ? below(9) / 2.0f - 2 : below(2001) / 700.0f - 1;
            now.floats[k][i] = has_nans && !below(9) ? NAN : number;
        }
        now.c[i] = below(30) - 5, now.d[i + 3 * MIDDLE] = below(256);
        now.e[i] = (item){below(9) * (MAY_FUSE ? 0.5f : 0.3f), below(9), below(99), 1};
    }
    memcpy(grid, now.floats[1], sizeof grid);
    const int n = size(is_odd), m = size(is_odd), pitch = trial % 4 ? size(is_odd) : n + m;
    float *a = now.floats[0] + MIDDLE - lead(n, m, pitch);
    float *b = overlaps ? a + below(5) - 2 : now.floats[1] + MIDDLE - lead(n, m, pitch);
    int *c = now.c + MIDDLE - lead(n, m, pitch);
    for (int i = 0; i < 64; i++) now.rows[i] = now.floats[3] + 8 + (trial % 3 ? i : below(64)) * (trial % 5 ? 48 : 3);
    total = size(is_odd), now.v = (view){size(is_odd), 0.5f, now.floats[overlaps ? 0 : 2] + MIDDLE};
    unsigned char *d = trial % 16 == 5 ? (unsigned char *)c : now.d + 4 * MIDDLE - lead(n, m, pitch);
    const float *maybe = below(2) ? now.floats[2] + MIDDLE - lead(n, m, pitch) : NULL;
    item *e = now.e + MIDDLE - lead(n, m, pitch);
    const unsigned u = size(0) - is_odd, z = size(0) - is_odd;
    if (trial % 16 == 9) b = grid[2];

    guard(PROT_NONE);
    for (int k = 0; k < touches; k++) open_page(touched[k]);
    feclearexcept(FE_INEXACT);
    const double result = f(a, b, c, d, e, &now.v, now.rows, maybe, n, m, pitch, u, z, MAY_FUSE ? 0.25f : 0.4f);
    const int is_exact = !fetestexcept(FE_INEXACT);
    guard(PROT_READ | PROT_WRITE);

    now.result[0] = result, now.result[1] = result - now.result[0], now.total = total;
    memcpy(now.grid, grid, sizeof grid);
    for (int k = 0; k < 4; k++) plain(now.floats[k], LENGTH);
    for (int i = 0; i < 48; i++) plain(now.grid[i], WIDTH);
    for (int i = 0; i < LENGTH; i++) plain(&now.e[i].x, 1);
    plain(now.result, 2), plain(&now.v.gain, 1);
    return is_exact;
}

int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int trial = 0; trial < TRIALS; trial++) {
        if (!fork()) {
            sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = touch, .sa_flags = SA_SIGINFO}, NULL);
            setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
            if (!run(trial, old_f) && MAY_FUSE) _exit(0);  // where nothing rounds, fusing changes no bit
            signal(SIGSEGV, SIG_DFL);
            setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = 5}, NULL);
            memcpy(&wanted, &now, sizeof now);
            printf("\ndefined %d\n", trial);
            run(trial, new_f);
            puts(memcmp(&wanted, &now, sizeof now) ? "the results differ" : "same");
            _exit(0);
        }
        wait(NULL);
        puts("\nover");
    }
}
