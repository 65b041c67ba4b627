/* metrics.c: keeps counters and histograms in one JSON object. A sample is lost if memory is short. */
#include "lib/base/metrics.h"

#include "lib/base/monitor.h"

const usec_t metric_bounds[METRIC_BUCKETS] = {
        2500, 5 * MSEC,    10 * MSEC, 25 * MSEC, 50 * MSEC, 100 * MSEC, 250 * MSEC, 500 * MSEC,
        SEC,  2500 * MSEC, 5 * SEC,   10 * SEC,  30 * SEC,  MINUTE,     5 * MINUTE,
};

static json_t *families(void) {
        static json_t *all;

        if (!all)
                all = json_object();
        return all;
}

static json_t *family(const char *name) {
        if (!field(families(), name))
                json_object_set_new(families(), name, json_object());
        return field(families(), name);
}

static void add(json_t *number, int64_t amount) {
        json_integer_set(number, json_integer_value(number) + amount);
}

void metric_count(const char *name, const char *labels, int64_t amount) {
        IN_MONITOR;
        json_t *series = family(name);

        if (!field(series, labels))
                json_object_set_new(series, labels, json_integer(0));
        add(field(series, labels), amount);
}

void metric_observe(const char *name, const char *labels, usec_t time) {
        IN_MONITOR;
        json_t *series = family(name);

        if (!field(series, labels))
                json_object_set_new(series, labels, json_array());

        json_t *counts = field(series, labels);
        for (size_t i = json_array_size(counts); i < METRIC_BUCKETS + 2; i++)
                json_array_append_new(counts, json_integer(0));
        for (size_t i = 0; i <= METRIC_BUCKETS; i++)
                add(json_array_get(counts, i), i == METRIC_BUCKETS || time <= metric_bounds[i]);
        add(json_array_get(counts, METRIC_BUCKETS + 1), MAX(time, 0));
}

json_t *metrics_so_far(void) {
        IN_MONITOR;
        return json_deep_copy(families());
}
