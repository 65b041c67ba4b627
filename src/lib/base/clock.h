/* clock.h: time, always in microseconds. Deadlines are on the monotonic clock. */
#pragma once

#include "lib/base/macro.h"

typedef int64_t usec_t;

#define MSEC ((usec_t) 1000)
#define SEC (1000 * MSEC)
#define MINUTE (60 * SEC)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX
#define LATEST_TIME (INT64_C(253402300799) * SEC) /* The last second with a four-digit year. */

usec_t monotonic(void);
usec_t wall_clock(void);

static inline usec_t after(usec_t span) {
        return span == NEVER ? NEVER : monotonic() + span;
}

typedef struct Timestamp {
        char text[48];
} Timestamp;

/* RFC 3339 in UTC, such as 2030-01-02T03:04:05.000006Z. Parsing also takes no fraction, and an offset. */
Timestamp timestamp_format(usec_t time);
int timestamp_parse(const char *text, usec_t *ret);

/* A positive decimal number and one of s, m, h, d. Rounds up to a microsecond. */
int duration_parse(const char *text, usec_t *ret);
