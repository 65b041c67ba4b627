/* tsc.c: measures the rate of the host's time stamp counter, which an emulated guest reads as its own. The
 * result stays right even if the process is preempted. */
#include "hostd/vmm/jail.h"

#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "lib/base/clock.h"

#define SPAN (50 * MSEC)
#define READINGS 32

typedef struct Instant {
        uint64_t cycles;
        uint64_t nsec;
} Instant;

/* Reads both clocks several times, and keeps the pair that lies closest together. */
static Instant read_both_clocks(void) {
        uint64_t narrowest = UINT64_MAX;
        Instant best = {};

        for (int i = 0; i < READINGS; i++) {
                struct timespec now;
                uint64_t before = __rdtsc();
                clock_gettime(CLOCK_MONOTONIC, &now);
                uint64_t width = __rdtsc() - before;

                if (width <= narrowest) {
                        narrowest = width;
                        best.cycles = before + width / 2;
                        best.nsec = (uint64_t) now.tv_sec * 1000000000 + (uint64_t) now.tv_nsec;
                }
        }
        return best;
}

uint64_t tsc_measure_khz(void) {
        Instant first = read_both_clocks();
        usleep(SPAN);
        Instant last = read_both_clocks();

        return (uint64_t) ((double) (last.cycles - first.cycles) * 1e6 / (double) (last.nsec - first.nsec));
}
