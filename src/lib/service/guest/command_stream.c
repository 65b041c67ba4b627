/* command_stream.c: the state machine behind a command's stream.
 *
 * The agent numbers a command's output and keeps the recent part, so a stream is only a position in it. When
 * the connection breaks or the VM is replaced, the stream waits until the sandbox runs again, and asks the
 * agent for what follows that position. It never wakes the sandbox for that. */
#include "lib/service/guest/command_stream.h"

#include "lib/service/activity/admission.h"
#include "lib/service/activity/exits.h"
#include "lib/service/guest/control.h"
#include "lib/service/guest/execution.h"
#include "lib/service/guest/guest_call.h"

#define OPEN_DELAY (100 * MSEC)
#define RENEW_INTERVAL (15 * SEC)
#define FAILURES_MAX 5
#define RECONNECT_DELAY (100 * MSEC)

static const char *const start_failures[] = {
        "executable_not_found", "not_executable", "bad_cwd", "unknown_user", "spawn_failed",
};

void command_stream_done(CommandStream *command) {
        guest_link_release(command->caller ? command->caller->service->links : NULL, &command->link,
                           &(LinkTarget) { command->sandbox_id, command->link_generation });
        if (command->attachment.list)
                (void) session_detach(command->caller, &command->session_id, command->outcome);
        lease_done(&command->lease);
        waiter_leave(&command->attachment);
        waiter_leave(&command->watcher);
        sandbox_done(&command->sandbox);
}

/* Returns the error from the agent's client, with the agent's reply if it gave one. */
static int connect_link(CommandStream *command, const json_t *more, json_t **ret_reply) {
        usec_t deadline = after(command->caller->service->guest_timeout);
        bool is_known = command->process_id[0];
        auto_json json_t *arguments =
                json_merge(json_pack("{ss* sI sb}", "process_id", is_known ? command->process_id : NULL,
                                     "after", (json_int_t) command->seq, "from_now", !is_known),
                           more ? json_incref((json_t *) more) : json_object());

        int r = arguments ? guest_send(command->caller->service->links, &command->link, &command->sandbox,
                                       "attach", arguments, deadline)
                          : -ENOMEM;
        if (r >= 0)
                r = agent_receive(&command->link, deadline, ret_reply);
        if (r >= 0 &&
            (!field_is(*ret_reply, "event", "started") ||
             (!is_known && !text_is_made_of(field_text(*ret_reply, "process_id"), LETTERS DIGITS "_-", 1,
                                            sizeof(command->process_id) - 1))))
                r = -EBADMSG;
        if (r < 0) {
                agent_link_done(&command->link);
                return r;
        }

        if (!is_known) {
                text_set(command->process_id, "%s", field_text(*ret_reply, "process_id"));
                command->seq = field_int(*ret_reply, "seq");
        }
        command->pid = CLAMP(field_int(*ret_reply, "pid"), 0, INT32_MAX);
        command->control_seq = CLAMP(field_int(*ret_reply, "control_seq"), 0, FRAME_SEQ_MAX);
        command->is_terminal = field_bool(*ret_reply, "terminal");
        command->link_generation = command->sandbox.generation;
        return 0;
}

static int explain(CommandStream *command, int error, const json_t *reply) {
        Fault *fault = &command->caller->fault;

        for (size_t i = 0; i < ELEMENTSOF(start_failures); i++)
                if (field_is(reply, "error", start_failures[i])) {
                        command->outcome = SESSION_FAILED;
                        fault_set(fault, FAULT_INVALID, "%s",
                                  field_text_or(reply, "message", start_failures[i]));
                        fault_add_detail(fault, "reason", start_failures[i]);
                        return -ENOEXEC;
                }

        if (field_is(reply, "error", "not_found"))
                command->outcome = SESSION_CLOSED;
        return guest_explain(command->caller, error, reply);
}

/* Durably notes the attach, and gives the agent's arguments. */
static int attach_session(CommandStream *command, const Session *session, json_t **ret) {
        Caller *caller = command->caller;
        auto_session Session attached = {};

        int r = session->is_attached ? 0 : session_attach(caller, &command->session_id, &attached);
        if (r < 0)
                return r;

        json_t *request = session->is_attached ? session->request : attached.request;
        waiter_join(&command->attachment, &caller->service->attachments, command->session_id.text);
        if (!command->sends_input)
                json_object_del(request, "stdin");
        *ret = json_pack("{sO*}", "start", command->only_follows ? NULL : request);
        return *ret ? 0 : -ENOMEM;
}

/* Makes the first connection. If there is a session, the agent's arguments come from that. */
static int connect_first(CommandStream *command, Use use, const Session *session, json_t **arguments) {
        Caller *caller = command->caller;
        auto_json json_t *reply = NULL;

        if (session && session->running.row) {
                command->sandbox = session->running;
                json_incref(command->sandbox.row);
        }
        command->may_rewind = true;
        waiter_join(&command->watcher, &caller->service->watchers, command->sandbox_id.text);
        command->link.interrupt = &command->watcher.signalled;

        /* A session that was created attached has just been admitted. */
        bool needs_admission = use == USE_COMMAND && !(session && session->is_attached);

        for (int tries = 0; tries < GUEST_CALL_TRIES_MAX; tries++) {
                command->watcher.signalled = false;
                int r = tries == 0 && command->sandbox.row
                                ? 0
                                : sandbox_await_running(caller, &command->sandbox_id, use, &command->sandbox);
                if (r >= 0)
                        r = execution_check(caller, &command->execution, &command->sandbox);
                if (r >= 0 && tries == 0 && needs_admission)
                        r = activity_admit_command(caller, &command->sandbox_id);
                if (r >= 0 && session && !*arguments)
                        r = attach_session(command, session, arguments);
                if (r < 0)
                        return r;

                command->first_sent_at = command->first_sent_at ?: wall_clock();
                r = connect_link(command, *arguments, &reply);
                if (r == -EINTR)
                        continue;

                /* The guest has missed the start, so the session must stay as it is for another. */
                if (command->only_follows && session && session->request &&
                    field_is(reply, "error", "not_found"))
                        return refuse_not_started(caller);

                /* For the first command_stream_next(): a revocation may be among the changes skipped here. */
                command->watcher.signalled |= tries > 0;
                return r < 0 ? explain(command, r, reply) : 0;
        }
        return refuse_restless(caller);
}

/* A start that got no answer may have taken effect, so it is recorded as running until the agent says more.
 */
static int begin(CommandStream *command, Use use, const Session *session, const json_t *given) {
        auto_json json_t *arguments = json_incref((json_t *) given);

        int r = connect_first(command, use, session, &arguments);
        if (command->first_sent_at > 0 && field(arguments, "start"))
                activity_record_command(command->caller, &command->sandbox, command->process_id,
                                        field(arguments, "start"), command->first_sent_at, r != -ENOEXEC);
        else if (command->first_sent_at > 0)
                activity_pass_over(command->caller);
        return r;
}

int command_stream_attach(CommandStream *command, Caller *caller, const Session *session, int64_t after_seq) {
        command->caller = caller;
        command->seq = after_seq;
        command->sandbox_id = session->sandbox;
        command->session_id = session->id;
        command->execution = session->execution;

        int r = execution_require(caller, &session->execution, &session->sandbox);
        if (r < 0)
                return r;
        if (command->only_follows && session->state == SESSION_PENDING)
                return refuse_not_started(caller);
        if (field(session->request, "pty") && !command->sends_input && session->state == SESSION_PENDING)
                return fail(&caller->fault, FAULT_INVALID,
                            "only a WebSocket can start a command that has a terminal");

        text_set(command->process_id, "%s%s", session_prefix(session->kind), session->id.text);
        return begin(command, session->request && !command->only_follows ? USE_COMMAND : USE_ACCESS, session,
                     NULL);
}

int command_stream_open(CommandStream *command, Caller *caller, const Uuid *sandbox,
                        const json_t *arguments) {
        Uuid id = uuid_new();

        command->caller = caller;
        command->sandbox_id = *sandbox;
        lease_begin(&command->lease, caller->service, sandbox);
        if (field(arguments, "start"))
                text_set(command->process_id, "proc_%s", id.text);
        return begin(command, field(arguments, "start") ? USE_COMMAND : USE_ACCESS, NULL, arguments);
}

/* The session is open from the first call, when the client has been told of the start. That is written a
 * moment later, so that a short command's output does not wait for it.
 *
 * A database that is away must not end a stream that does not need it, so its errors are ignored. */
static void refresh(CommandStream *command) {
        if (!command->session_id.text[0]) {
                lease_keep(&command->lease);
                command->renew_at = command->lease.renew_at;
        } else if (command->renew_at == 0) {
                command->outcome = SESSION_OPEN;
                command->renew_at = after(OPEN_DELAY);
        } else if (monotonic() >= command->renew_at) {
                (void) session_keep_open(command->caller, &command->session_id);
                command->renew_at = after(RENEW_INTERVAL);
        }
        if (!command->watcher.signalled)
                return;

        command->watcher.signalled = false;
        int r = sandbox_fetch(command->caller->service->db, &command->sandbox,
                              SQL("SELECT " SANDBOX_SUMMARY ", EXISTS (SELECT FROM sessions "
                                  " WHERE sessions.id = $2 AND sessions.state = 'revoked') AS is_revoked "
                                  "FROM sandboxes WHERE id = $1",
                                  command->sandbox_id.text, uuid_or_null(&command->session_id)));
        if (r == 0)
                command->sandbox.state = STATE_DELETED;
        if (r > 0)
                command->is_revoked = field_bool(command->sandbox.row, "is_revoked");
}

static int lose_link(CommandStream *command, CommandEvent *ret) {
        agent_link_done(&command->link);
        ret->type = COMMAND_RECONNECTING;
        return 0;
}

static int reconnect(CommandStream *command, CommandEvent *ret) {
        auto_json json_t *reply = NULL;

        /* A rollback takes a command's output back too. */
        command->may_rewind = command->link_generation != command->sandbox.generation;
        task_sleep(command->failures * RECONNECT_DELAY);
        int r = connect_link(command, NULL, &reply);
        if (r >= 0) {
                ret->type = COMMAND_RECONNECTED;
                return 0;
        }

        /* The VM may be going, with the database yet to say so. */
        if (r == -EINTR || (r == -ESRCH && command->failures++ < FAILURES_MAX))
                return 0;
        return explain(command, r, reply);
}

static int interpret(CommandStream *command, const Frame *frame, CommandEvent *ret) {
        static const char *const statuses[] = { "exited", "signaled", "timed_out" };
        bool may_rewind = command->may_rewind;

        command->may_rewind = false;
        if (frame->type != FRAME_JSON) {
                if (frame->seq <= command->seq)
                        return -EBADMSG;
                command->seq = frame->seq;
                command->failures = 0;
                *ret = (CommandEvent) { COMMAND_OUTPUT, .output = *frame };
                return 0;
        }

        auto_json json_t *message = agent_parse_reply(&command->link, frame);
        if (field_is(message, "event", "gap")) {
                int64_t seq = field_int(message, "seq");
                if (seq < 0 || seq > FRAME_SEQ_MAX || (seq <= command->seq && !may_rewind))
                        return -EBADMSG;
                command->seq = seq;
                ret->type = COMMAND_GAP;
                return 0;
        }
        if (!field_is(message, "event", "exited"))
                return -EBADMSG;

        *ret = (CommandEvent) { COMMAND_EXITED, .status = "unknown", .exit_code = 1 };
        ret->truncated = field_bool(message, "truncated");
        for (size_t i = 0; i < ELEMENTSOF(statuses); i++)
                if (field_is(message, "status", statuses[i])) {
                        ret->status = statuses[i];
                        ret->exit_code = (int) (field_int(message, "exit_code") & 0xff);
                }
        command->outcome = SESSION_CLOSED;
        exits_record(command->caller->service, &command->sandbox, command->process_id, message);
        return 0;
}

int command_stream_next(CommandStream *command, bool take_output, usec_t deadline, CommandEvent *ret) {
        *ret = (CommandEvent) { .type = COMMAND_NOTHING };
        refresh(command);

        SandboxState state = command->sandbox.state;
        bool linked = command->link.fd >= 0;

        if (command->is_revoked) {
                ret->type = COMMAND_REVOKED;
                return 0;
        }
        if (IS_ONE_OF(state, STATE_STOPPING, STATE_STOPPED, STATE_DELETING, STATE_DELETED, STATE_FAILED))
                return refuse_not_running(command->caller, &command->sandbox_id, state);
        if (execution_check(command->caller, &command->execution, &command->sandbox) < 0)
                return FAULTED;

        /* A VM that is killed closes no connection. */
        if (linked && (state == STATE_SUSPENDED || command->sandbox.generation != command->link_generation)) {
                command->failures = 0;
                return lose_link(command, ret);
        }
        if (!linked && state == STATE_RUNNING)
                return reconnect(command, ret);
        if (command->watcher.signalled)
                return 0;

        /* What has come already is still handed out, so that a busy client does not hold up the output. */
        deadline = command->interrupt && *command->interrupt ? after(MSEC / 10)
                                                             : MIN(deadline, command->renew_at);
        if (!linked || !take_output) {
                (void) task_park(deadline);
                return 0;
        }

        Frame frame;
        int r = agent_poll(&command->link, deadline, &frame);
        if (r > 0)
                r = interpret(command, &frame, ret);
        if (r >= 0 || r == -ETIMEDOUT)
                return 0;
        if (r != -EBADMSG && command->failures++ < FAILURES_MAX)
                return lose_link(command, ret);
        return guest_explain(command->caller, r, NULL);
}
