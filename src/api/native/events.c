/* events.c: a command's events, as a resumable stream. An event's id is the agent's sequence number, so any
 * space-api can take up a stream that another began. */
#include "api/native/handlers.h"
#include "api/native/outlet.h"
#include "lib/service/follow.h"

static json_t *route_of(const json_t *sandbox) {
        return json_pack("{sO sO}", "route_generation", field(sandbox, "generation"), "current_node_id",
                         field(sandbox, "node_id"));
}

void send_attached(Outlet *outlet, const json_t *session, const json_t *sandbox) {
        outlet_send(
                outlet, "attached", SSE_NO_ID,
                json_merge(json_pack("{so}", "session_id", session_id_to_json(session)), route_of(sandbox)));
}

/* Returns the reason to close with, or NULL to go on. */
static const char *send_event(Outlet *outlet, const Follower *follower, const FollowEvent *event) {
        const Frame *output = &event->output;

        switch (event->type) {
        case FOLLOW_NOTHING:
                break;
        case FOLLOW_OUTPUT:
                outlet_send_output(outlet, output->type == FRAME_STDOUT ? "stdout" : "stderr", output->seq,
                                   output->data, output->size);
                break;
        case FOLLOW_GAP:
                outlet_send(outlet, "resync_required", follower->seq,
                            json_pack("{ss}", "reason", "cursor_out_of_window"));
                break;
        case FOLLOW_RECONNECTING:
                outlet_send(outlet, "backend_reconnecting", SSE_NO_ID,
                            json_pack("{sO ss}", "route_generation", field(follower->sandbox, "generation"),
                                      "reason", "backend_restart"));
                break;
        case FOLLOW_RECONNECTED:
                outlet_send(outlet, "backend_reconnected", SSE_NO_ID, route_of(follower->sandbox));
                break;
        case FOLLOW_EXITED:
                outlet_send(outlet, "process_exited", SSE_NO_ID,
                            json_pack("{ss si ss sb}", "process_id", follower->process_id, "exit_code",
                                      event->exit_code, "status", event->status, "output_truncated",
                                      event->truncated));
                return "backend_closed";
        case FOLLOW_REVOKED:
                return "revoked";
        }
        return NULL;
}

static int relay(Outlet *outlet, Follower *follower) {
        outlet_send(
                outlet, "process_started", SSE_NO_ID,
                json_pack("{ss sI}", "process_id", follower->process_id, "pid", (json_int_t) follower->pid));

        const char *reason = NULL;
        while (!reason && !follower->caller->is_revoked && outlet_is_alive(outlet)) {
                FollowEvent event;

                int r = follower_next(follower, !outlet_congested(outlet), outlet->wake_at, &event);
                if (r < 0)
                        return r;

                reason = send_event(outlet, follower, &event);
        }
        if (reason || follower->caller->is_revoked)
                outlet_send(outlet, "closed", SSE_NO_ID, json_pack("{ss}", "reason", reason ?: "revoked"));
        return 0;
}

static int stream_process(Outlet *outlet, const json_t *session, int64_t position,
                          const json_t *first_event) {
        auto_cleanup(follower_done) Follower follower = FOLLOWER_INIT;

        follower.sends_input = outlet_is_socket(outlet);
        follower.interrupt = &outlet->socket.is_ready;
        int r = follower_attach(&follower, &outlet->call->caller, session, position);
        if (r < 0 && r != -ENOEXEC)
                return r;

        outlet_begin(outlet);
        if (first_event)
                sse_send(&outlet->sse, "command", SSE_NO_ID, json_incref((json_t *) first_event));
        send_attached(outlet, session, follower.sandbox);

        outlet->process_id = follower.process_id;
        if (r >= 0)
                r = relay(outlet, &follower);
        outlet->process_id = NULL;
        if (r < 0)
                outlet_send_error(outlet, "backend_stream_error", r);
        return 0;
}

int stream_to_outlet(Outlet *outlet, const json_t *session, int64_t position, const json_t *first_event) {
        Call *call = outlet->call;

        if (STR_IN_SET(field_text(session, "kind"), "port", "protocol"))
                return fail(&call->caller.fault, FAULT_INVALID,
                            "a port's session has no events; use its /proxy");

        int r = uuid_parse(field_text(session, "sandbox_id"), &call->sandbox);
        if (r >= 0)
                r = sse_reserve(&outlet->sse, call, call->sandbox.text);
        if (r < 0)
                return r;
        return field_is(session, "kind", "file_watch")
                       ? stream_watch(outlet, session, position)
                       : stream_process(outlet, session, position, first_event);
}

int stream_session(Call *call, const json_t *session, const json_t *first_event) {
        auto_outlet Outlet outlet = { .call = call };
        int64_t position;

        int r = sse_last_event_id(call, &position);
        return r < 0 ? r : stream_to_outlet(&outlet, session, position, first_event);
}

int handle_session_events(Call *call) {
        return stream_session(call, call->session, NULL);
}
