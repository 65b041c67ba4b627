/* follow.c: see follow.h. */
#include "api/follow.h"

#include "api/gate.h"
#include "api/session.h"

#define RENEW_INTERVAL (15 * SEC)
#define FAILURES_MAX 5
#define RECONNECT_DELAY (100 * MSEC)

static const char *const start_failures[] = {
        "executable_not_found", "not_executable", "bad_cwd", "unknown_user", "spawn_failed",
};

void follower_done(Follower *follower) {
        agent_link_done(&follower->link);
        if (follower->attachment.list)
                (void) session_detach(follower->caller, &follower->session_id, follower->outcome);
        keyed_leave(&follower->attachment);
        keyed_leave(&follower->watcher);
        json_decref(follower->sandbox);
}

/* Returns the error from the agent's client, with the agent's reply if it gave one. */
static int connect_link(Follower *follower, const json_t *start, json_t **ret_reply) {
        usec_t deadline = after(follower->caller->api->guest_timeout);
        auto_json json_t *arguments =
                json_pack("{ss+ sI sO*}", "process_id", "proc_", follower->session_id.text, "after",
                          (json_int_t) follower->seq, "start", start);

        int r = arguments ? agent_begin(&follower->link, follower->sandbox_id.text,
                                        field_text(follower->sandbox, "agent_token"), "attach", arguments,
                                        deadline)
                          : -ENOMEM;
        if (r >= 0)
                r = agent_receive(&follower->link, deadline, ret_reply);
        if (r >= 0 && !field_is(*ret_reply, "event", "started"))
                r = -EBADMSG;
        if (r < 0) {
                agent_link_done(&follower->link);
                return r;
        }

        follower->pid = CLAMP(field_int(*ret_reply, "pid"), 0, INT32_MAX);
        follower->link_generation = field_int(follower->sandbox, "generation");
        return 0;
}

static int explain(Follower *follower, int error, const json_t *reply) {
        Fault *fault = &follower->caller->fault;

        for (size_t i = 0; i < ELEMENTSOF(start_failures); i++)
                if (field_is(reply, "error", start_failures[i])) {
                        follower->outcome = "failed";
                        fault_set(fault, FAULT_INVALID, "%s",
                                  field_text_or(reply, "message", start_failures[i]));
                        fault_add_detail(fault, "reason", start_failures[i]);
                        return -ENOEXEC;
                }

        if (field_is(reply, "error", "not_found"))
                follower->outcome = "closed";
        return gate_explain(follower->caller, error, reply);
}

int follower_attach(Follower *follower, Caller *caller, const json_t *session, int64_t after_seq) {
        auto_json json_t *row = NULL, *reply = NULL;

        follower->caller = caller;
        follower->seq = after_seq;
        follower->may_rewind = true;
        if (uuid_parse(field_text(session, "sandbox_id"), &follower->sandbox_id) < 0 ||
            uuid_parse(field_text(session, "id"), &follower->session_id) < 0)
                return -EINVAL;

        keyed_join(&follower->watcher, &caller->api->watchers, follower->sandbox_id.text);
        follower->link.interrupt = &follower->watcher.signalled;

        for (int tries = 0; tries < GATE_ENTRIES_MAX; tries++) {
                follower->watcher.signalled = false;
                int r = gate_enter(caller, &follower->sandbox_id,
                                   field(session, "request") ? USE_COMMAND : USE_ACCESS, &follower->sandbox);
                if (r >= 0 && !row)
                        r = session_attach(caller, &follower->session_id, &row);
                if (r < 0)
                        return r;
                if (!follower->attachment.list)
                        keyed_join(&follower->attachment, &caller->api->attachments,
                                   follower->session_id.text);

                r = connect_link(follower, field(row, "request"), &reply);
                if (r == -EINTR)
                        continue;

                /* For the first follower_next(): a revocation may be among the changes skipped here. */
                follower->watcher.signalled |= tries > 0;
                return r < 0 ? explain(follower, r, reply) : 0;
        }
        return gate_give_up(caller);
}

/* The first call makes the session open, after the client has been told of the start.
 * A database that is away must not end a stream that does not need it, so its errors are ignored. */
static void refresh(Follower *follower) {
        if (monotonic() >= follower->renew_at) {
                (void) session_keep(follower->caller, &follower->session_id, "open");
                follower->renew_at = after(RENEW_INTERVAL);
        }
        if (!follower->watcher.signalled)
                return;

        follower->watcher.signalled = false;
        (void) db_row(follower->caller->api->db, &follower->sandbox,
                      SQL("SELECT id, node_id, state, generation, agent_token, "
                          " EXISTS (SELECT FROM sessions WHERE id = $2 AND state = 'revoked') AS revoked "
                          "FROM sandboxes WHERE id = $1",
                          follower->sandbox_id.text, follower->session_id.text));
}

static int lose_link(Follower *follower, FollowEvent *ret) {
        agent_link_done(&follower->link);
        ret->type = FOLLOW_RECONNECTING;
        return 0;
}

static int reconnect(Follower *follower, FollowEvent *ret) {
        auto_json json_t *reply = NULL;

        task_sleep(follower->failures * RECONNECT_DELAY);
        int r = connect_link(follower, NULL, &reply);
        if (r >= 0) {
                ret->type = FOLLOW_RECONNECTED;
                return 0;
        }

        /* The VM may be going, with the database yet to say so. */
        if (r == -EINTR || (r == -ESRCH && follower->failures++ < FAILURES_MAX))
                return 0;
        return explain(follower, r, reply);
}

static int interpret(Follower *follower, const Frame *frame, FollowEvent *ret) {
        static const char *const statuses[] = { "exited", "signaled", "timed_out" };
        bool may_rewind = follower->may_rewind;

        follower->may_rewind = false;
        if (frame->type != FRAME_JSON) {
                if (frame->seq <= follower->seq)
                        return -EBADMSG;
                follower->seq = frame->seq;
                follower->failures = 0;
                *ret = (FollowEvent) { FOLLOW_OUTPUT, .output = *frame };
                return 0;
        }

        auto_json json_t *message = frame_to_json(frame);
        if (field_is(message, "event", "gap")) {
                int64_t seq = field_int(message, "seq");
                if (seq < 0 || seq > FRAME_SEQ_MAX || (seq <= follower->seq && !may_rewind))
                        return -EBADMSG;
                follower->seq = seq;
                ret->type = FOLLOW_GAP;
                return 0;
        }
        if (!field_is(message, "event", "exited"))
                return -EBADMSG;

        *ret = (FollowEvent) { FOLLOW_EXITED, .status = "unknown", .exit_code = 1 };
        ret->truncated = field_bool(message, "truncated");
        for (size_t i = 0; i < ELEMENTSOF(statuses); i++)
                if (field_is(message, "status", statuses[i])) {
                        ret->status = statuses[i];
                        ret->exit_code = (int) (field_int(message, "exit_code") & 0xff);
                }
        follower->outcome = "closed";
        return 0;
}

int follower_next(Follower *follower, bool take_output, usec_t deadline, FollowEvent *ret) {
        *ret = (FollowEvent) { .type = FOLLOW_NOTHING };
        refresh(follower);

        const char *state = field_text_or(follower->sandbox, "state", "deleted");
        bool linked = follower->link.fd >= 0;

        if (field_bool(follower->sandbox, "revoked")) {
                ret->type = FOLLOW_REVOKED;
                return 0;
        }
        if (STR_IN_SET(state, "stopping", "stopped", "deleting", "deleted", "failed"))
                return gate_refuse(follower->caller, &follower->sandbox_id, state);

        /* A VM that is killed closes no connection. */
        if (linked && (streq(state, "suspended") ||
                       field_int(follower->sandbox, "generation") != follower->link_generation)) {
                follower->failures = 0;
                return lose_link(follower, ret);
        }
        if (!linked && streq(state, "running"))
                return reconnect(follower, ret);
        if (follower->watcher.signalled)
                return 0;

        deadline = MIN(deadline, follower->renew_at);
        if (!linked || !take_output) {
                (void) task_park(deadline);
                return 0;
        }

        Frame frame;
        int r = agent_poll(&follower->link, deadline, &frame);
        if (r > 0)
                r = interpret(follower, &frame, ret);
        if (r >= 0 || r == -ETIMEDOUT)
                return 0;
        if (r != -EBADMSG && follower->failures++ < FAILURES_MAX)
                return lose_link(follower, ret);
        return gate_explain(follower->caller, r, NULL);
}
