/* metrics.c: the last hour's use of CPU, memory and disk. Sampling wakes an idle guest, so it runs only where
 * an activation asks for it. */
#include <sys/statfs.h>
#include <sys/sysinfo.h>

#include "agent/calls.h"
#include "agent/process/cgroup.h"
#include "lib/base/file.h"

#define INTERVAL (5 * SEC)
#define SAMPLES_MAX 720

static int64_t memory_bytes(const char *key) {
        int64_t kib = 0;

        (void) file_read_number(AT_FDCWD, "/proc/meminfo", key, &kib);
        return kib * (int64_t) KIB;
}

static void take_sample(Metrics *metrics) {
        int64_t cpu = metrics->cpu_usec, total = memory_bytes("MemTotal:");
        usec_t time = monotonic();
        struct statfs disk = {};

        (void) file_read_number(AT_FDCWD, CGROUP_ROOT "/cpu.stat", "usage_usec ", &cpu);
        (void) statfs("/", &disk);

        /* clang-format off */
json_array_append_new(metrics->samples, json_pack("{sI sI sI sI sI sI sI}",
        "time_usec", (json_int_t) wall_clock(),
        "cpu_permille", (json_int_t) (1000 * (cpu - metrics->cpu_usec) / MAX(time - metrics->sampled_at, 1) / get_nprocs()),
        "memory_total", (json_int_t) total,
        "memory_used", (json_int_t) (total - memory_bytes("MemAvailable:")),
        "memory_cached", (json_int_t) memory_bytes("Cached:"),
        "disk_total", (json_int_t) disk.f_blocks * disk.f_bsize,
        "disk_used", (json_int_t) (disk.f_blocks - disk.f_bavail) * disk.f_bsize));
        /* clang-format on */
        if (json_array_size(metrics->samples) > SAMPLES_MAX)
                json_array_remove(metrics->samples, 0);
        metrics->cpu_usec = cpu;
        metrics->sampled_at = time;
}

static int on_timer(sd_event_source *timer, uint64_t, void *metrics) {
        take_sample(metrics);
        sd_event_source_set_time(timer, (uint64_t) after(INTERVAL));
        return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

void metrics_restart(Agent *agent, bool wanted) {
        Metrics *metrics = &agent->metrics;

        sd_event_source_disable_unref(metrics->timer);
        json_decref(metrics->samples);
        *metrics = (Metrics) { .samples = json_array(), .sampled_at = monotonic() };
        (void) file_read_number(AT_FDCWD, CGROUP_ROOT "/cpu.stat", "usage_usec ", &metrics->cpu_usec);
        if (wanted)
                (void) sd_event_add_time(agent->event, &metrics->timer, CLOCK_MONOTONIC,
                                         (uint64_t) after(INTERVAL), 0, on_timer, metrics);
}

json_t *call_metrics(Connection *connection, json_t *) {
        Metrics *metrics = &connection->agent->metrics;

        if (json_array_size(metrics->samples) == 0 || monotonic() - metrics->sampled_at > 2 * INTERVAL)
                take_sample(metrics);
        return json_pack("{sO}", "samples", metrics->samples);
}
