/* events.c: a command's events, as a resumable stream. An event's id is the agent's sequence number, so any
 * space-api can take up a stream that another began. */
#include <inttypes.h>

#include "api/follow.h"
#include "api/native/handlers.h"
#include "api/native/sse.h"
#include "lib/base/text.h"

/* Consumes the fields. */
static void send_frame(Sse *sse, const char *type, int64_t id, json_t *fields) {
        sse_send(sse, type, id, json_merge(json_pack("{ss}", "type", type), fields));
}

static json_t *route_of(const Follower *follower) {
        return json_pack("{sO sO}", "route_generation", field(follower->sandbox, "generation"),
                         "current_node_id", field(follower->sandbox, "node_id"));
}

static void send_output(Sse *sse, const Frame *output) {
        const char *type = output->type == FRAME_STDOUT ? "stdout" : "stderr";

        sse_send_bytes(sse, type, output->seq,
                       FORMAT("{\"type\":\"%s\",\"seq\":%" PRId64 ",\"data_base64\":\"", type, output->seq),
                       output->data, output->size, "\"}");
}

/* Returns the reason to close with, or NULL to go on. */
static const char *send_event(Sse *sse, const Follower *follower, const FollowEvent *event) {
        switch (event->type) {
        case FOLLOW_NOTHING:
                break;
        case FOLLOW_OUTPUT:
                send_output(sse, &event->output);
                break;
        case FOLLOW_GAP:
                send_frame(sse, "resync_required", follower->seq,
                           json_pack("{ss}", "reason", "cursor_out_of_window"));
                break;
        case FOLLOW_RECONNECTING:
                send_frame(sse, "backend_reconnecting", SSE_NO_ID,
                           json_pack("{sO ss}", "route_generation", field(follower->sandbox, "generation"),
                                     "reason", "backend_restart"));
                break;
        case FOLLOW_RECONNECTED:
                send_frame(sse, "backend_reconnected", SSE_NO_ID, route_of(follower));
                break;
        case FOLLOW_EXITED:
                send_frame(sse, "process_exited", SSE_NO_ID,
                           json_pack("{so si ss sb}", "process_id",
                                     id_to_json("proc_", follower->session_id.text), "exit_code",
                                     event->exit_code, "status", event->status, "output_truncated",
                                     event->truncated));
                return "backend_closed";
        case FOLLOW_REVOKED:
                return "revoked";
        }
        return NULL;
}

static int relay(Sse *sse, Follower *follower) {
        send_frame(sse, "process_started", SSE_NO_ID,
                   json_pack("{so sI}", "process_id", id_to_json("proc_", follower->session_id.text), "pid",
                             (json_int_t) follower->pid));

        while (sse_is_alive(sse)) {
                FollowEvent event;
                int r = follower_next(follower, !http_stream_congested(sse->call->http), sse->heartbeat_at,
                                      &event);
                if (r < 0)
                        return r;

                const char *reason = send_event(sse, follower, &event);
                if (reason) {
                        send_frame(sse, "closed", SSE_NO_ID, json_pack("{ss}", "reason", reason));
                        break;
                }
        }
        return 0;
}

int stream_session(Call *call, const json_t *session, const json_t *first_event) {
        auto_cleanup(follower_done) Follower follower = FOLLOWER_INIT;
        auto_sse Sse sse = {};
        int64_t position;

        int r = sse_last_event_id(call, &position);
        if (r >= 0)
                r = sse_reserve(&sse, call, field_text(session, "sandbox_id"));
        if (r >= 0)
                r = follower_attach(&follower, &call->caller, session, position);
        if (r < 0 && r != -ENOEXEC)
                return r;

        sse_begin(&sse);
        if (first_event)
                sse_send(&sse, "command", SSE_NO_ID, json_incref((json_t *) first_event));
        send_frame(&sse, "attached", SSE_NO_ID,
                   json_merge(json_pack("{so}", "session_id", id_to_json("proc_", follower.session_id.text)),
                              route_of(&follower)));

        if (r >= 0)
                r = relay(&sse, &follower);
        if (r < 0) {
                fault_ensure(&call->caller.fault, r);
                send_frame(&sse, "error", SSE_NO_ID,
                           fault_to_json(&call->caller.fault, "backend_stream_error"));
        }
        return 0;
}

int handle_session_events(Call *call) {
        return stream_session(call, call->session, NULL);
}
