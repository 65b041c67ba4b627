/* metrics.h: a process's counters and histograms. Labels are as Prometheus writes them, without the braces,
 * and must come from a small set. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"

#define METRIC_BUCKETS 15
extern const usec_t metric_bounds[METRIC_BUCKETS];

void metric_count(const char *name, const char *labels, int64_t amount);
void metric_observe(const char *name, const char *labels, usec_t time);

/* A copy. By name and then labels: a count, or for a histogram an array of the counts up to each bound, the
 * count of all, and their sum. */
json_t *metrics_so_far(void);
