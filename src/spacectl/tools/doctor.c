/* doctor.c: goes from the connection to a command in a new sandbox, and says what to do about what fails. */
#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/commands.h"
#include "spacectl/tools/trial.h"

#define EXIT_UNWELL 1
#define CLOCK_ERROR_MAX MINUTE
#define FULL_PERCENT 90

typedef struct Exam {
        Api *api;
        json_t *checks;
        bool has_problem;
} Exam;

static void record(Exam *exam, const char *verdict, const char *name, const char *message) {
        json_array_append_new(exam->checks, json_pack("{ss ss so}", "verdict", verdict, "name", name,
                                                      "message", json_text_lossy(message, strlen(message))));
        exam->has_problem |= streq(verdict, "problem");
}

static bool check(Exam *exam, bool is_well, const char *name, const char *if_well, const char *otherwise) {
        record(exam, is_well ? "ok" : "problem", name, is_well ? if_well : otherwise);
        return is_well;
}

/* True if it answers. */
static bool check_connection(Exam *exam) {
        const Origin *origin = &exam->api->management;
        auto_cleanup(transfer_done) Transfer transfer = {};
        struct curl_header *date;

        if (transfer_start(&transfer, &(Request) { origin, "GET", "/healthz", "none",
                                                   .accept = "application/json" }) < 0)
                return check(exam, false, "connection", NULL, "out of memory");

        auto_json json_t *answer = transfer_finish(&transfer);
        if (!field_bool(answer, "ok"))
                transfer_report(&transfer, origin, answer);
        if (!check(exam, field_bool(answer, "ok"), "connection", origin->url,
                   FORMAT("%s does not answer as a node", origin->url)))
                return false;

        if (startswith(origin->url, "http://") && !origin->loopback)
                record(exam, "note", "connection", "the key travels in the clear; use https://");
        if (curl_easy_header(transfer.easy, "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK) {
                usec_t error = llabs(curl_getdate(date->value, NULL) * SEC - wall_clock());

                check(exam, error < CLOCK_ERROR_MAX, "clock", "it agrees with this machine's",
                      FORMAT("it is %lld s from this machine's; see ntp in 'spacectl node settings'",
                             (long long) (error / SEC)));
        }
        return true;
}

static void check_status(Exam *exam, const json_t *node) {
        static const char *const resources[] = { "vcpu", "memory_mib", "disk_mib" };
        const char *reason = field_text_or(node, "driver_reason", "");

        if (check(exam, field_bool(node, "ready"), "driver", field_text_or(node, "driver", ""),
                  FORMAT("not ready: %s",
                         reason[0]
                                 ? reason
                                 : "space-worker is not running; 'spacectl node support-bundle' has its log")) &&
            !field_bool(node, "hardware_isolation"))
                record(exam, "note", "isolation", FORMAT("emulation is not a security boundary: %s", reason));

        for (size_t i = 0; i < ELEMENTSOF(resources); i++) {
                int64_t total = field_int(field(node, "capacity"), resources[i]),
                        percent = total > 0 ? field_int(field(node, "allocated"), resources[i]) * 100 / total
                                            : 0;

                if (percent >= FULL_PERCENT)
                        record(exam, "note", "capacity",
                               FORMAT("%d%% of %s is promised; suspend or delete sandboxes", (int) percent,
                                      resources[i]));
        }
}

static void check_machine(Exam *exam) {
        auto_json json_t *node = api_peek(exam->api, NODE_PATH),
                         *pools = api_peek(exam->api, "/admin/api/v1/warm-pools");

        if (!node)
                record(exam, "note", "machine",
                       "not checked: that takes an admin key, at the management address");
        else if (json_array_size(field(node, "warnings")) == 0)
                record(exam, "ok", "machine", "its disks, certificate and release give no warning");

        for_each_text(warning, field(node, "warnings"))
                record(exam, "problem", "machine", warning);
        for_each_item(pool, field(pools, "data"))
                if (field(pool, "problem"))
                        record(exam, "problem", "warm pool",
                               FORMAT("%s: %s", field_text_or(pool, "name", ""),
                                      field_text_or(pool, "problem", "")));
}

static void check_webhooks(Exam *exam) {
        auto_json json_t *webhooks = api_peek(exam->api, "/v1/webhooks");

        for_each_item(webhook, field(webhooks, "data"))
                if (field(webhook, "last_error"))
                        record(exam, "note", "webhook",
                               FORMAT("%s: %s", field_text_or(webhook, "id", ""),
                                      field_text_or(webhook, "last_error", "")));
}

static void check_sandbox(Exam *exam) {
        auto_json json_t *spec = json_pack("{ss ss}", "template", DEFAULT_TEMPLATE, "name",
                                           "spacectl doctor"),
                         *sample = json_object();

        int r = trial_create(exam->api, spec, sample, NULL);
        check(exam, r >= 0, "sandbox",
              FORMAT("a new one answered a command in %.0f ms", json_number_value(field(sample, "total"))),
              "a new one could not run a command; the reason is above");
}

static void examine(Exam *exam) {
        auto_json json_t *identity = NULL, *status = NULL;

        if (!check_connection(exam))
                return;

        int r = api_get(exam->api, "/v1/whoami", &identity);
        if (r >= 0)
                r = api_get(exam->api, "/v1/status", &status);
        if (!check(exam, r >= 0, "key",
                   FORMAT("%s of %s", field_text_or(identity, "role", ""),
                          field_text_or(identity, "organization_name", "")),
                   "it was not taken; the reason is above"))
                return;

        for_each_item(node, field(status, "nodes"))
                check_status(exam, node);
        check_machine(exam);
        check_webhooks(exam);
        if (field(identity, "scopes") && !array_has_text(field(identity, "scopes"), "sandboxes:write"))
                record(exam, "note", "sandbox", "not checked: the key may not create one");
        else if (field_bool(status, "ready"))
                check_sandbox(exam);
        else
                record(exam, "problem", "sandbox", "no node is ready for one");
}

int command_doctor(Api *api, const Options *options) {
        static const Column columns[] = {
                { "CHECK", "name" }, { "VERDICT", "verdict" }, { "DETAILS", "message" }, {}
        };
        auto_json json_t *checks = json_array();
        Exam exam = { api, .checks = checks };

        examine(&exam);
        list_print(options, checks, columns);
        return exam.has_problem ? EXIT_UNWELL : 0;
}
