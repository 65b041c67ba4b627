/* bench.c: times a node's basic operations in turns, and prints their percentiles and stages. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/progress.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"
#include "spacectl/tools/trial.h"

#define SAMPLES_DEFAULT 100
#define SAMPLES_MAX 10000

/* A pause between samples, so that one does not pay for the last one's clean-up. */
#define REST (200 * MSEC)

/* clang-format off */
static const struct {
        const char *key, *title, *published;
} measures[] = {
        { "warm_create", "Create, warm pool", "SPACE: 60 ms p50, 89 ms p90; CubeSandbox: 41 ms mean, 52 ms p95" },
        { "create",      "Create, no pool",   NULL },
        { "command",     "Command",           NULL },
        { "checkpoint",  "Checkpoint",        "Sandstorm: 27 ms; CubeSandbox: 36 ms" },
        { "fork",        "Fork into one",     "Sandstorm: 137 ms; CubeSandbox: 184 ms, and 458 ms for 100" },
        { "suspend",     "Suspend",           "CubeSandbox: 86 ms" },
        { "wake",        "Wake",              "CubeSandbox: 132 ms" },
};
/* clang-format on */

static const char *const stages[] = { "client", "api", "database", "worker", "host", "vmm", "guest" };

typedef struct Bench {
        Api *api;
        json_t *spec;
        Id sandbox;
        json_t *samples; /* Arrays, by the measure's key. */
} Bench;

static int take_sample(Bench *bench, const char *key) {
        auto_json json_t *sample = json_object();
        int r;

        if (interrupt_sleep(REST))
                return -EINTR;

        json_object_set_new(bench->spec, "use_warm_pool", json_boolean(streq(key, "warm_create")));
        if (STR_IN_SET(key, "warm_create", "create"))
                r = trial_create(bench->api, bench->spec, sample, NULL);
        else if (streq(key, "command"))
                r = trial_command(bench->api, &bench->sandbox, sample);
        else if (streq(key, "fork"))
                r = trial_fork(bench->api, &bench->sandbox, 1, sample);
        else
                r = trial_action(bench->api, &bench->sandbox, key, sample);

        /* If a VMM had to be asked, the warm pool was empty, and the sample is of a plain create. */
        if (streq(key, "warm_create") && field(sample, "vmm"))
                key = "create";
        if (!field(bench->samples, key))
                json_object_set_new(bench->samples, key, json_array());
        return r < 0 ? r : json_array_append(field(bench->samples, key), sample) < 0 ? report_oom() : 0;
}

static int compare(const void *a, const void *b) {
        double x = *(const double *) a, y = *(const double *) b;

        return (x > y) - (x < y);
}

/* By nearest rank. */
static double percentile(const json_t *samples, const char *stage, size_t percent) {
        static double values[2 * SAMPLES_MAX];
        size_t count = json_array_size(samples);

        for (size_t i = 0; i < count; i++)
                values[i] = json_number_value(field(json_array_get(samples, i), stage));
        qsort(values, count, sizeof(double), compare);
        return values[(count * percent + 99) / 100 - 1];
}

static json_t *summarize(const json_t *samples) {
        json_t *medians = json_object();

        for (size_t i = 0; i < ELEMENTSOF(stages); i++)
                json_object_set_new(medians, stages[i], json_real(percentile(samples, stages[i], 50)));
        return json_pack("{sI sf sf sf so}", "samples", (json_int_t) json_array_size(samples), "p50_ms",
                         percentile(samples, "total", 50), "p90_ms", percentile(samples, "total", 90),
                         "p99_ms", percentile(samples, "total", 99), "stages_p50_ms", medians);
}

static void print_results(const json_t *node, const json_t *results) {
        print_entry("Driver", field_text_or(node, "driver", "none"));
        printf("\n%-18s%8s%9s%9s%9s  |", "Milliseconds", "samples", "p50", "p90", "p99");
        for (size_t i = 0; i < ELEMENTSOF(stages); i++)
                printf("%9s", stages[i]);

        for (size_t i = 0; i < ELEMENTSOF(measures); i++) {
                const json_t *result = field(results, measures[i].key);

                printf("\n%-18s%8" PRId64, measures[i].title, field_int(result, "samples"));
                if (!result) {
                        printf("  no pool had a VM for this template and size; see 'spacectl pool ls'");
                        continue;
                }
                printf("%9.1f%9.1f%9.1f  |", json_number_value(field(result, "p50_ms")),
                       json_number_value(field(result, "p90_ms")),
                       json_number_value(field(result, "p99_ms")));
                for (size_t j = 0; j < ELEMENTSOF(stages); j++)
                        printf("%9.1f", json_number_value(field(field(result, "stages_p50_ms"), stages[j])));
        }

        puts("\n\nTimes end at the first byte of a command's output, or when a checkpoint or a suspend is on disk.\n"
             "Stages are medians. 'client' is the way to the node and back, and the command's own run.\n\n"
             "Published by others, on their own hardware with KVM and to their own end points:");
        for (size_t i = 0; i < ELEMENTSOF(measures); i++)
                if (measures[i].published)
                        printf("  %-12.*s%s\n", (int) strcspn(measures[i].title, " ,"), measures[i].title,
                               measures[i].published);
        if (!field_bool(node, "hardware_isolation"))
                puts("\nThis node emulates its guests, so its times cannot be compared with those.");
}

static int measure(Bench *bench, int64_t rounds) {
        auto_json json_t *first = json_object();

        int r = trial_create(bench->api, bench->spec, first, &bench->sandbox);
        if (r < 0)
                return r;

        for (int64_t round = 0; r >= 0 && round < rounds; round++) {
                report_progress("measuring", (int) (round * 100 / rounds));
                for (size_t i = 0; r >= 0 && i < ELEMENTSOF(measures); i++)
                        r = take_sample(bench, measures[i].key);
        }
        progress_end();
        return trial_discard(bench->api, bench->sandbox.text) < 0 ? -EREMOTEIO : r;
}

int command_bench(Api *api, const Options *options) {
        const char *template = options->value[OPTION_TEMPLATE];
        auto_json json_t *given = options_number(options, OPTION_SAMPLES), *status = NULL,
                         *samples = json_object(), *results = json_object();
        int64_t rounds = given ? json_integer_value(given) : SAMPLES_DEFAULT;

        if (rounds < 1 || rounds > SAMPLES_MAX)
                return report(-EINVAL, "--samples takes 1 to %d", SAMPLES_MAX);

        /* The sandboxes delete themselves, in case this program is killed. */
        auto_json json_t *spec =
                json_pack("{ss so ss ss}", "template", template ? template : DEFAULT_TEMPLATE, "resources",
                          options_resources(options), "idle_timeout", "1h", "idle_action", "delete");
        int r = spec ? interrupt_catch() : report_oom();
        if (r >= 0)
                r = trials_begin(api, &status);
        if (r >= 0)
                r = measure(&(Bench) { api, spec, .samples = samples }, rounds);
        if (r < 0)
                return r == -EINTR ? interrupt_status() : r;

        const json_t *node = json_array_get(field(status, "nodes"), 0);
        for (size_t i = 0; i < ELEMENTSOF(measures); i++)
                if (field(samples, measures[i].key))
                        json_object_set_new(results, measures[i].key,
                                            summarize(field(samples, measures[i].key)));

        auto_json json_t *document = json_merge(json_pick(node, "driver", "hardware_isolation"),
                                                json_pack("{sO}", "measures", results));
        if (options->value[OPTION_JSON])
                print_json(document);
        else
                print_results(node, results);
        return 0;
}
