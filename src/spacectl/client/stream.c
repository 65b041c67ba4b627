/* stream.c: reads an event stream, and reconnects with Last-Event-ID when it breaks. */
#include "spacectl/client/stream.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/report.h"

#define FAILURES_MAX 16

typedef struct Following {
        bool (*take)(const Event *event, void *userdata);
        void *userdata;
        int64_t last_id;
        unsigned failures;
        bool has_ended;
} Following;

static int take_events(Following *following, Buffer *received) {
        while (!following->has_ended) {
                auto_cleanup(event_done) Event event = {};

                int r = sse_next(received, &event);
                if (r <= 0)
                        return r < 0 ? report(r, "the server sent a malformed event") : 0;

                if (event.id >= 0) {
                        following->last_id = event.id;
                        following->failures = 0;
                }
                following->has_ended = following->take(&event, following->userdata);
        }
        return 0;
}

static int read_once(Following *following, Api *api, const char *path) {
        auto_cleanup(transfer_done) Transfer transfer = {};

        int r = transfer_start(
                &transfer, &(Request) { &api->management, "GET", path, api->token, "text/event-stream",
                                        .header = following->last_id >= 0 ? FORMAT("Last-Event-ID: %" PRId64,
                                                                                   following->last_id)
                                                                          : NULL });
        while (r >= 0 && !transfer.ended && !following->has_ended && interrupt_status() == 0) {
                transfer_pull(&transfer, interrupt_fd());
                if (transfer.status == 200)
                        r = take_events(following, &transfer.received);
        }
        if (r < 0 || following->has_ended)
                return r;
        if (interrupt_status() != 0)
                return -EINTR;

        auto_json json_t *error = transfer.status == 200 ? NULL : transfer_finish(&transfer);
        if (++following->failures >= FAILURES_MAX && transfer.status == 200)
                return report(-ECONNRESET,
                              "the stream keeps breaking off; what it tells of may still be going on");
        if (transfer.status != 200 &&
            (following->failures >= FAILURES_MAX || !transfer_may_retry(&transfer, error))) {
                transfer_report(&transfer, &api->management, error);
                return -EREMOTEIO;
        }
        return interrupt_sleep(transfer_retry_delay(&transfer, following->failures)) ? -EINTR : 0;
}

int stream_follow(Api *api, const char *path, bool (*take)(const Event *event, void *userdata),
                  void *userdata) {
        Following following = { take, userdata, .last_id = -1 };
        int r = 0;

        while (r >= 0 && !following.has_ended)
                r = read_once(&following, api, path);
        return r;
}
