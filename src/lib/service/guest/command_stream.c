/* command_stream.c: see command_stream.h. */
#include "lib/service/guest/command_stream.h"

#include "lib/service/guest/guest_call.h"
#include "lib/service/guest/session.h"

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
        lease_done(&follower->lease);
        waiter_leave(&follower->attachment);
        waiter_leave(&follower->watcher);
        json_decref(follower->sandbox);
}

/* What only a newer agent can do has a call of its own. */
static const char *call_for(const Follower *follower, const json_t *more) {
        const json_t *start = field(more, "start");

        return !follower->session_id.text[0] || field(start, "pty") || field(start, "stdin") ? "interact"
                                                                                             : "attach";
}

/* Returns the error from the agent's client, with the agent's reply if it gave one. */
static int connect_link(Follower *follower, const json_t *more, json_t **ret_reply) {
        usec_t deadline = after(follower->caller->service->guest_timeout);
        bool is_known = follower->process_id[0];
        auto_json json_t *arguments =
                json_merge(json_pack("{ss* sI sb}", "process_id", is_known ? follower->process_id : NULL,
                                     "after", (json_int_t) follower->seq, "from_now", !is_known),
                           more ? json_incref((json_t *) more) : json_object());

        int r = arguments ? agent_begin_in(&follower->link, follower->sandbox, call_for(follower, more),
                                           arguments, deadline)
                          : -ENOMEM;
        if (r >= 0)
                r = agent_receive(&follower->link, deadline, ret_reply);
        if (r >= 0 &&
            (!field_is(*ret_reply, "event", "started") ||
             (!is_known && !text_is_made_of(field_text(*ret_reply, "process_id"), LETTERS DIGITS "_-", 1,
                                            sizeof(follower->process_id) - 1))))
                r = -EBADMSG;
        if (r < 0) {
                agent_link_done(&follower->link);
                return r;
        }

        if (!is_known) {
                text_set(follower->process_id, "%s", field_text(*ret_reply, "process_id"));
                follower->seq = field_int(*ret_reply, "seq");
        }
        follower->pid = CLAMP(field_int(*ret_reply, "pid"), 0, INT32_MAX);
        follower->is_terminal = field_bool(*ret_reply, "terminal");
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

/* Durably notes the attach, and gives the agent's arguments. */
static int attach_session(Follower *follower, const json_t *session, json_t **ret) {
        Caller *caller = follower->caller;
        auto_json json_t *row = field_bool(session, "is_attached") ? json_incref((json_t *) session) : NULL;

        int r = row ? 0 : session_attach(caller, &follower->session_id, &row);
        if (r < 0)
                return r;

        waiter_join(&follower->attachment, &caller->service->attachments, follower->session_id.text);
        if (!follower->sends_input)
                json_object_del(field(row, "request"), "stdin");
        *ret = json_pack("{sO*}", "start", field(row, "request"));
        return *ret ? 0 : -ENOMEM;
}

/* It takes a session, which gives the arguments, or those alone. */
static int begin(Follower *follower, Use use, const json_t *session, const json_t *arguments) {
        Caller *caller = follower->caller;
        auto_json json_t *more = json_incref((json_t *) arguments), *reply = NULL;

        follower->sandbox = json_incref(field(session, "sandbox"));
        follower->may_rewind = true;
        waiter_join(&follower->watcher, &caller->service->watchers, follower->sandbox_id.text);
        follower->link.interrupt = &follower->watcher.signalled;

        for (int tries = 0; tries < GATE_ENTRIES_MAX; tries++) {
                follower->watcher.signalled = false;
                int r = tries == 0 && follower->sandbox
                                ? 0
                                : gate_enter(caller, &follower->sandbox_id, use, &follower->sandbox);
                if (r >= 0 && !more)
                        r = attach_session(follower, session, &more);
                if (r < 0)
                        return r;

                r = connect_link(follower, more, &reply);
                if (r == -EINTR)
                        continue;

                /* For the first follower_next(): a revocation may be among the changes skipped here. */
                follower->watcher.signalled |= tries > 0;
                return r < 0 ? explain(follower, r, reply) : 0;
        }
        return gate_give_up(caller);
}

int follower_attach(Follower *follower, Caller *caller, const json_t *session, int64_t after_seq) {
        const json_t *start = field(session, "request");

        follower->caller = caller;
        follower->seq = after_seq;
        if (uuid_parse(field_text(session, "sandbox_id"), &follower->sandbox_id) < 0 ||
            uuid_parse(field_text(session, "id"), &follower->session_id) < 0)
                return -EINVAL;
        if (field(start, "pty") && !follower->sends_input && field_is(session, "state", "pending"))
                return fail(&caller->fault, FAULT_INVALID,
                            "only a WebSocket can start a command that has a terminal");

        text_set(follower->process_id, "%s%s", session_prefix(field_text(session, "kind")),
                 follower->session_id.text);
        return begin(follower, start ? USE_COMMAND : USE_ACCESS, session, NULL);
}

int follower_open(Follower *follower, Caller *caller, const Uuid *sandbox, const json_t *arguments) {
        Uuid id = uuid_new();

        follower->caller = caller;
        follower->sandbox_id = *sandbox;
        lease_begin(&follower->lease, caller->service, sandbox);
        if (field(arguments, "start"))
                text_set(follower->process_id, "proc_%s", id.text);
        return begin(follower, field(arguments, "start") ? USE_COMMAND : USE_ACCESS, NULL, arguments);
}

/* The first call makes the session open, after the client has been told of the start.
 * A database that is away must not end a stream that does not need it, so its errors are ignored. */
static void refresh(Follower *follower) {
        if (!follower->session_id.text[0]) {
                lease_keep(&follower->lease);
                follower->renew_at = follower->lease.renew_at;
        } else if (monotonic() >= follower->renew_at) {
                (void) session_keep(follower->caller, &follower->session_id, "open");
                follower->renew_at = after(RENEW_INTERVAL);
        }
        if (!follower->watcher.signalled)
                return;

        follower->watcher.signalled = false;
        (void) db_row(
                follower->caller->service->db, &follower->sandbox,
                SQL("SELECT id, node_id, state, generation, agent_token, "
                    " EXISTS (SELECT FROM sessions WHERE id = nullif($2, '')::uuid AND state = 'revoked') AS revoked "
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

        /* A rollback takes a command's output back too. */
        follower->may_rewind = follower->link_generation != field_int(follower->sandbox, "generation");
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

        /* What has come already is still handed out, so that a busy client does not hold up the output. */
        deadline = follower->interrupt && *follower->interrupt ? after(MSEC / 10)
                                                               : MIN(deadline, follower->renew_at);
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
