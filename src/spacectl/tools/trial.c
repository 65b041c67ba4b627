/* trial.c: times single API calls for 'spacectl bench' and for the benchmarks. */
#include "spacectl/tools/trial.h"

#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/sse.h"

int trials_begin(Api *api, json_t **ret_status) {
        int r = origin_keep_connections(&api->management);

        return r < 0 ? r : api_get(api, "/v1/status", ret_status);
}

static void add_time(json_t *sample, const char *stage, double milliseconds) {
        json_object_set_new(sample, stage, json_real(json_number_value(field(sample, stage)) + milliseconds));
}

static void add_stages(json_t *sample, const Transfer *transfer) {
        struct curl_header *header;

        if (curl_easy_header(transfer->easy, "Server-Timing", 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
                return;

        char *rest = FORMAT("%s", header->value);
        for (char *entry; (entry = strsep(&rest, ","));) {
                const char *name = strsep(&entry, ";"), *duration = startswith(entry, "dur=");

                name += strspn(name, " ");
                if (duration && !streq(name, "total")) {
                        add_time(sample, name, strtod(duration, NULL));
                        add_time(sample, "client", -strtod(duration, NULL));
                }
        }
}

static void stop_clock(json_t *sample, usec_t began) {
        double milliseconds = (double) (monotonic() - began) / MSEC;

        add_time(sample, "total", milliseconds);
        add_time(sample, "client", milliseconds);
}

static int post(Api *api, Transfer *transfer, const char *path, const json_t *body, const char *accept) {
        return transfer_start(transfer,
                              &(Request) { &api->management, "POST", path, api->token, accept,
                                           .header = FORMAT("Idempotency-Key: spacectl-%s", uuid_new().text),
                                           .preference = "wait=600", .body = body,
                                           .silence_max = JOB_SILENCE_MAX });
}

static int refused(Api *api, const Transfer *transfer, const json_t *answer) {
        transfer_report(transfer, &api->management, answer);
        return -EREMOTEIO;
}

/* The handle is given even if its operation has failed. */
static int operate(Api *api, const char *path, const json_t *body, json_t *sample, json_t **ret_handle) {
        auto_cleanup(transfer_done) Transfer transfer = {};

        int r = post(api, &transfer, path, body, "application/json");
        if (r < 0)
                return r;

        usec_t began = monotonic();
        *ret_handle = transfer_finish(&transfer);
        stop_clock(sample, began);
        if (transfer.status != 202)
                return refused(api, &transfer, *ret_handle);

        add_stages(sample, &transfer);
        return api_await(api, *ret_handle, NULL);
}

static bool has_output(Transfer *transfer) {
        for (;;) {
                auto_cleanup(event_done) Event event = {};

                if (sse_next(&transfer->received, &event) <= 0)
                        return false;
                if (field_is(event.data, "type", "stdout"))
                        return true;
        }
}

int trial_command(Api *api, const Id *sandbox, json_t *sample) {
        auto_json json_t *body = json_pack("{s[ss]}", "command", "echo", "hello");
        auto_cleanup(transfer_done) Transfer transfer = {};
        bool has_answered = false;

        int r = post(api, &transfer, FORMAT(TRIAL_SANDBOXES "/%s/commands", sandbox->text), body,
                     "text/event-stream");
        if (r < 0)
                return r;

        usec_t began = monotonic();
        while (!transfer.ended && !has_answered) {
                transfer_pull(&transfer, -EBADF);
                has_answered = transfer.status == 201 && has_output(&transfer);
        }
        stop_clock(sample, began);
        add_stages(sample, &transfer);

        auto_json json_t *refusal = transfer_finish(&transfer);
        if (transfer.status != 201)
                return refused(api, &transfer, refusal);
        return has_answered ? 0
                            : report(-ENODATA,
                                     "'echo hello' printed nothing in %s; the template needs that program",
                                     sandbox->text);
}

int trial_discard(Api *api, const char *sandbox) {
        auto_json json_t *body = json_pack("{s[s]}", "sandbox_ids", sandbox);
        auto_cleanup(transfer_done) Transfer transfer = {};

        int r = post(api, &transfer, TRIAL_SANDBOXES ":batch_delete", body, "application/json");
        auto_json json_t *answer = r < 0 ? NULL : transfer_finish(&transfer);
        return r < 0 || transfer.status == 202 ? r : refused(api, &transfer, answer);
}

int trial_start(Api *api, const json_t *spec, json_t *sample, Id *ret_id) {
        auto_json json_t *handle = NULL;

        int r = operate(api, TRIAL_SANDBOXES, spec, sample, &handle);
        if (r < 0 && field(handle, "sandbox_id"))
                (void) trial_discard(api, field_text(handle, "sandbox_id"));
        return r < 0 ? r : id_from_field(handle, "sandbox_id", ret_id);
}

int trial_create(Api *api, const json_t *spec, json_t *sample, Id *ret_id) {
        Id id = {};

        int r = trial_start(api, spec, sample, &id);
        if (r < 0)
                return r;

        r = trial_command(api, &id, sample);
        if (r >= 0 && ret_id)
                *ret_id = id;
        else if (trial_discard(api, id.text) < 0)
                r = -EREMOTEIO;
        return r;
}

int trial_action(Api *api, const Id *sandbox, const char *action, json_t *sample) {
        const char *path = FORMAT(TRIAL_SANDBOXES "/%s", sandbox->text);
        auto_json json_t *handle = NULL;
        Id checkpoint;

        int r = operate(api, FORMAT("%s:%s", path, action), NULL, sample, &handle);
        if (r < 0 || !field(handle, "snapshot_id"))
                return r >= 0 && streq(action, "wake") ? trial_command(api, sandbox, sample) : r;

        r = id_from_field(handle, "snapshot_id", &checkpoint);
        return r < 0 ? r
                     : api_change_once(api, "DELETE", FORMAT("%s/snapshots/%s", path, checkpoint.text), NULL,
                                       NULL);
}

int trial_fork(Api *api, const Id *sandbox, int64_t count, json_t *sample) {
        auto_json json_t *body = json_pack("{sI}", "count", (json_int_t) count), *handle = NULL;

        int r = operate(api, FORMAT(TRIAL_SANDBOXES "/%s:fork", sandbox->text), body, sample, &handle);
        for_each_item(child, field(handle, "results")) {
                Id id;

                if (r >= 0)
                        r = id_from_field(child, "sandbox_id", &id);
                if (r >= 0)
                        r = trial_command(api, &id, sample);
        }
        for_each_item(child, field(handle, "results"))
                if (trial_discard(api, field_text(child, "sandbox_id")) < 0)
                        r = -EREMOTEIO;
        return r;
}
