/* build_log.c: follows a build, across broken connections. */
#include <inttypes.h>

#include "interrupt.h"
#include "lib/base/text.h"
#include "output.h"
#include "report.h"
#include "sse.h"
#include "template.h"

#define FAILURES_MAX 16

typedef struct Following {
        FILE *log;
        bool as_json;
        int64_t last_id;
        unsigned failures;
        json_t *build; /* Once it has ended. */
} Following;

static void show(const Following *following, const json_t *line) {
        if (following->as_json)
                json_dumpf(line, following->log, JSON_COMPACT | JSON_ENSURE_ASCII);
        else {
                print_escaped(following->log, FORMAT("[%s] ", field_text_or(line, "step", "")));
                print_escaped(following->log, field_text_or(line, "message", ""));
        }
        fputc('\n', following->log);
        fflush(following->log);
}

static int take_events(Following *following, Buffer *received) {
        for (;;) {
                auto_cleanup(event_done) Event event = {};

                int r = sse_next(received, &event);
                if (r <= 0)
                        return r < 0 ? report(r, "the server sent a malformed event") : 0;

                if (event.id >= 0) {
                        show(following, event.data);
                        following->last_id = event.id;
                        following->failures = 0;
                } else if (field(event.data, "job_id")) {
                        following->build = json_incref(event.data);
                        return 0;
                }
        }
}

static int read_log(Following *following, Api *api, const char *path) {
        auto_cleanup(transfer_done) Transfer transfer = {};

        int r = transfer_start(
                &transfer, &(Request) { &api->management, "GET", path, api->token, "text/event-stream",
                                        .header = following->last_id > 0 ? FORMAT("Last-Event-ID: %" PRId64,
                                                                                  following->last_id)
                                                                         : NULL });
        while (r >= 0 && !transfer.ended && !following->build && interrupt_status() == 0) {
                transfer_pull(&transfer, interrupt_fd());
                if (transfer.status == 200)
                        r = take_events(following, &transfer.received);
        }
        if (r < 0 || following->build)
                return r;
        if (interrupt_status() != 0)
                return -EINTR;

        auto_json json_t *error = transfer.status == 200 ? NULL : transfer_finish(&transfer);
        if (++following->failures >= FAILURES_MAX && transfer.status == 200)
                return report(-ECONNRESET, "the log keeps breaking off; the build may still be running");
        if (transfer.status != 200 &&
            (following->failures >= FAILURES_MAX || !transfer_may_retry(&transfer, error))) {
                transfer_report(&transfer, &api->management, error);
                return -EREMOTEIO;
        }
        return interrupt_sleep(transfer_retry_delay(&transfer, following->failures)) ? -EINTR : 0;
}

int build_follow(Api *api, const TemplatePath *template, const Id *build, FILE *log, bool as_json,
                 json_t **ret) {
        const char *path = FORMAT("%s/builds/%s/log", template->text, build->text);
        Following following = { .log = log, .as_json = as_json };
        int r = 0;

        while (r >= 0 && !following.build)
                r = read_log(&following, api, path);

        auto_json json_t *ended = following.build;
        if (r >= 0 && !field_is(ended, "state", "succeeded"))
                return report(-EREMOTEIO, "the build failed at step %s: %s",
                              field_text_or(ended, "failed_step", "unknown"),
                              field_text_or(ended, "error", "no reason was given"));
        if (r >= 0 && ret)
                *ret = TAKE_PTR(ended);
        return r;
}
