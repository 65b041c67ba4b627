/* gate.h: lets together.sh start its probes at one moment, and hold them until the last has ended. */
#pragma once

#include <fcntl.h>
#include <sys/file.h>

#include "lib/base/clock.h"
#include "lib/base/json.h"

static inline void pass_gate(const char *path, const json_t *report) {
        auto_fd int gate = open(path, O_RDONLY | O_CLOEXEC);
        auto_free char *line = json_dumps(report, JSON_COMPACT);

        if (dprintf(STDOUT_FILENO, "%s\n", line ? line : "ready") < 0 || gate < 0 || flock(gate, LOCK_SH) < 0)
                abort();
}

/* Returns the time. */
static inline usec_t await_start(void) {
        pass_gate("/run/bench-start", NULL);
        return monotonic();
}

static inline void report_sample(json_t *sample, usec_t began) {
        usec_t ended = monotonic();

        if (!field(sample, "total"))
                json_object_set_new(sample, "total", json_real((double) (ended - began) / MSEC));
        json_object_set_new(sample, "began", json_real((double) began / MSEC));
        pass_gate("/run/bench-end", sample);
}
