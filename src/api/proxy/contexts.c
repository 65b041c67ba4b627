/* contexts.c: recognizes and bounds the interpreter's calls on contexts. contexts.h says why. */
#include "api/proxy/contexts.h"

#include <inttypes.h>

#include "lib/base/monitor.h"
#include "lib/http/response.h"
#include "lib/service/guest/ports.h"

#define PATH "/contexts"
#define CREATE_BODY_MAX (4 * KIB)
#define LISTING_MAX (64 * KIB)
#define LISTING_VALUES_MAX 4096

/* Each context is a process, and those that strangers start must leave memory for the owner's. */
#define MIB_PER_CONTEXT 128
#define CREATES_AT_ONCE 32

static const Rate changes = { .interval = SEC, .burst = 60 };

bool is_context_call(const HttpRequest *http, const char *target) {
        const char *method = http_method(http), *id = startswith(target, PATH "/");
        size_t id_length = id ? strspn(id, LOWER_HEX "-") : 0;
        int64_t body_length = http_body_length(http);

        if (http_header(http, "upgrade"))
                return false;
        if (streq(target, PATH))
                return streq(method, "POST") ? body_length <= (int64_t) CREATE_BODY_MAX
                                             : streq(method, "GET") && body_length == 0;
        return id_length > 0 && id_length < sizeof(Uuid) && body_length == 0 &&
               (streq(method, "POST") ? streq(id + id_length, "/restart")
                                      : streq(method, "DELETE") && id[id_length] == '\0');
}

static int read_reply(Channel *channel, Reply *reply) {
        auto_buffer Buffer input = {};
        size_t total = 0;
        int r = 0;

        for (usec_t deadline = channel_deadline(channel); r >= 0 && !reply->is_complete;) {
                size_t held = input.size;
                ssize_t count = held > 0 ? (ssize_t) held : channel_read(channel, &input, 16 * KIB);

                total += input.size - held;
                if (count == -EAGAIN)
                        r = channel_wait(channel, EPOLLIN, deadline);
                else if (count < 0 || total > LISTING_MAX)
                        r = -EBADMSG;
                else
                        r = count > 0 ? reply_parse(reply, &input) : reply_end(reply);
        }
        return r;
}

/* Asks the interpreter, since only it knows which contexts a reboot or a rollback has ended. */
static int count_contexts(const Forward *forward) {
        auto_channel Channel channel = CHANNEL_INIT;
        auto_buffer Buffer request = {}, body = {};
        auto_cleanup(reply_done) Reply reply;

        reply_init(&reply, &body, false);
        int r = proxy_dial(&channel, forward);
        if (r < 0)
                return r;

        r = buffer_append_text(&request,
                               "GET " PATH " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
        if (r >= 0)
                r = channel_send(&channel, &request);
        if (r >= 0)
                r = read_reply(&channel, &reply);

        auto_json json_t *contexts =
                r < 0 ? NULL : json_load_untrusted(buffer_data(&body), body.size, LISTING_VALUES_MAX);
        return json_is_array(contexts) ? (int) json_array_size(contexts)
                                       : fail(&forward->caller->fault, FAULT_UPSTREAM,
                                              "the interpreter did not list its contexts");
}

/* Creates take turns, so that each counts those before it. */
static int await_turn(Caller *caller, const char *name, Waiter *turn) {
        IN_MONITOR;
        if (wait_list_count(&caller->service->locks, name) >= CREATES_AT_ONCE)
                return fail(&caller->fault, FAULT_RATE_LIMITED, "%d contexts are being created already",
                            CREATES_AT_ONCE);

        waiter_lock(turn, &caller->service->locks, name);
        return 0;
}

int context_call_forward(const Forward *forward, int64_t sandbox_memory_mib) {
        const char *name = FORMAT("contexts %s", forward->sandbox.text), *method = http_method(forward->http);
        int64_t most = MAX(sandbox_memory_mib / MIB_PER_CONTEXT, 4);
        Caller *caller = forward->caller;
        auto_waiter Waiter turn = {};

        int r = streq(method, "GET")
                        ? 0
                        : rate_require(name, changes,
                                       "the sandbox's contexts are changed too often without a token",
                                       &caller->fault);
        if (r < 0 || !streq(method, "POST") || !streq(forward->target, PATH))
                return r < 0 ? r : proxy_forward(forward);

        r = await_turn(caller, name, &turn);
        if (r >= 0)
                r = count_contexts(forward);
        if (r >= most)
                return fail(&caller->fault, FAULT_RATE_LIMITED,
                            "the sandbox has %d contexts, and a call with no token may make %" PRId64
                            ", one for each %d MiB of its memory; remove one, or send X-Access-Token",
                            r, most, MIB_PER_CONTEXT);
        return r < 0 ? r : proxy_forward(forward);
}
