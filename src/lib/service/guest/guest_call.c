/* guest_call.c: sends calls to agents through pauses and suspends, and words what the agents refuse. */
#include "lib/service/guest/guest_call.h"

#include <inttypes.h>

#include "lib/model/tenancy.h"
#include "lib/service/activity/exits.h"
#include "lib/service/guest/execution.h"

#define GUEST_CALLS_MAX 64
#define STREAMS_MAX 512
#define LAST_REPLY_TIMEOUT (10 * MSEC) /* It is in the socket already, or will never come. */

int refuse_restless(Caller *caller) {
        return fail(&caller->fault, FAULT_NOT_READY, "the sandbox keeps changing its state; try again");
}

bool stream_has_room(const Caller *caller, const char *owner) {
        return wait_list_count(&caller->service->streams, owner) < STREAMS_MAX;
}

int stream_reserve(Caller *caller, const char *owner, Waiter *entry) {
        if (!waiter_join_within(entry, &caller->service->streams, owner, STREAMS_MAX))
                return fail(&caller->fault, FAULT_RATE_LIMITED, "there are %d such streams open already",
                            STREAMS_MAX);
        return 0;
}

Name link_name(const LinkTarget *target, const char *use) {
        Name name;

        text_set(name.text, "%s %" PRId64 " %s", target->sandbox.text, target->generation, use);
        return name;
}

static int take_link(SocketPool *pool, const Sandbox *sandbox, const char *use) {
        Name name = link_name(&(LinkTarget) { sandbox->id, sandbox->generation }, use);

        return socket_pool_take(pool, &name);
}

int guest_send(SocketPool *pool, AgentLink *link, const Sandbox *sandbox, const char *name,
               const json_t *arguments, usec_t deadline) {
        int fd = is_file_call(name, arguments) ? take_link(pool, sandbox, READY_FOR_FILES) : -ENOENT;

        link->fd = fd >= 0 ? fd : take_link(pool, sandbox, READY_FOR_ANY);
        link->node = sandbox->node;
        link->asks_to_keep = pool;

        bool needs_tenancy = streq(name, "attach") && field(arguments, "start");
        auto_json json_t *more = needs_tenancy ? arguments_with_tenancy(sandbox, arguments) : NULL;
        if (needs_tenancy && !more)
                return -ENOMEM;

        int r = link->fd >= 0 ? 0 : agent_connect(link, sandbox->id.text, deadline);
        return r < 0 ? r : agent_send(link, sandbox->agent_token, name, more ?: arguments, deadline);
}

void guest_link_release(SocketPool *pool, AgentLink *link, const LinkTarget *target) {
        if (link->ready_for && link->raw_left == 0 && agent_link_is_drained(link)) {
                Name name = link_name(target, link->ready_for);

                socket_pool_put(pool, &name, &link->fd);
        }
        agent_link_done(link);
}

int guest_explain(Caller *caller, int error, const json_t *reply) {
        static const struct {
                const char *reason;
                FaultKind kind;
        } refusals[] = {
                { "no_such_path", FAULT_NOT_FOUND },  { "no_such_watcher", FAULT_NOT_FOUND },
                { "exists", FAULT_CONFLICT },         { "not_empty", FAULT_CONFLICT },
                { "not_directory", FAULT_INVALID },   { "is_directory", FAULT_INVALID },
                { "invalid", FAULT_INVALID },         { "unknown_user", FAULT_INVALID },
                { "denied", FAULT_FORBIDDEN },        { "no_space", FAULT_PRECONDITION },
                { "no_input", FAULT_PRECONDITION },   { "no_terminal", FAULT_PRECONDITION },
                { "port_closed", FAULT_UPSTREAM },    { "too_many", FAULT_RATE_LIMITED },
                { "input_full", FAULT_RATE_LIMITED }, { "seq_gap", FAULT_CONFLICT },
                { "seq_reused", FAULT_CONFLICT },
        };

        for (size_t i = 0; i < ELEMENTSOF(refusals); i++)
                if (field_is(reply, "error", refusals[i].reason)) {
                        fault_set(&caller->fault, refusals[i].kind, "%s",
                                  field_text_or(reply, "message", refusals[i].reason));
                        fault_add_detail(&caller->fault, "reason", refusals[i].reason);
                        if (field_is(reply, "error", "no_such_path"))
                                fault_add_detail(&caller->fault, "resource", "path");
                        return FAULTED;
                }
        if (field_is(reply, "error", "unknown_call"))
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the sandbox was started by an older release, whose agent cannot do that; "
                            "stop it and start it again, which keeps its files");
        if (field_is(reply, "error", "not_found")) {
                fault_set(&caller->fault, FAULT_NOT_FOUND,
                          "there is no such process: it was never started, ended over 15 minutes ago, "
                          "or was lost when the sandbox stopped");
                fault_add_detail(&caller->fault, "resource", "process");
                return FAULTED;
        }

        return fail(&caller->fault, FAULT_UNAVAILABLE, "the guest's agent %s%s%.200s", agent_strerror(error),
                    field(reply, "error") ? ": " : "",
                    field(reply, "error") ? field_text_or(reply, "message", "") : "");
}

void guest_call_done(GuestCall *call) {
        open_entry_done(&call->entry);
        guest_link_release(call->pool, &call->link, &call->target);
        json_decref(call->reply);
}

/* Sends the request again only if its VM is gone and left no reply, so that a signal is not repeated. */
static int advance_call(GuestCall *call, const Sandbox *sandbox, usec_t guest_timeout) {
        if (call->link.fd >= 0 && call->target.generation != sandbox->generation) {
                const atomic_bool *interrupt = TAKE_PTR(call->link.interrupt);
                int r = agent_receive(&call->link, after(LAST_REPLY_TIMEOUT), &call->reply);

                call->link.interrupt = interrupt;
                if (call->reply)
                        return r;
                agent_link_done(&call->link);
        }

        if (call->link.fd < 0) {
                call->target = (LinkTarget) { sandbox->id, sandbox->generation };
                call->was_sent = true;
                call->link.fd = call->stream_use ? take_link(call->pool, sandbox, call->stream_use) : -EBADF;
                call->resumes_stream = call->link.fd >= 0;
                if (call->resumes_stream)
                        return 0;

                int r = guest_send(call->pool, &call->link, sandbox, call->name, call->arguments,
                                   after(guest_timeout));
                if (r < 0)
                        return r;
        }
        return agent_receive(&call->link, after(MAX(call->timeout, guest_timeout)), &call->reply);
}

static int await_and_call(Caller *caller, const Uuid *id, Use use, GuestCall *call, Sandbox *sandbox,
                          Waiter *turn) {
        auto_waiter Waiter watcher;
        int r = -EINTR;

        call->pool = caller->service->links;
        waiter_join(&watcher, &caller->service->watchers, id->text);
        for (int tries = 0; r == -EINTR; tries++) {
                watcher.signalled = false;
                r = tries < GUEST_CALL_TRIES_MAX ? sandbox_await_running(caller, id, use, sandbox)
                                                 : refuse_restless(caller);
                if (r >= 0)
                        r = execution_check(caller, &call->execution, sandbox);
                if (r >= 0 && !call->was_sent)
                        r = activity_admit_guest_call(caller, id, call->name, call->arguments);
                if (r < 0)
                        return r;

                /* The call is counted only once the sandbox is known to be the caller's, or another
                 * organization could use up its calls. */
                if (turn && !turn->list &&
                    !waiter_join_within(turn, &caller->service->guest_calls, id->text, GUEST_CALLS_MAX))
                        return fail(&caller->fault, FAULT_RATE_LIMITED,
                                    "the sandbox is serving %d calls already", GUEST_CALLS_MAX);

                call->link.interrupt = &watcher.signalled;
                r = advance_call(call, sandbox, caller->service->guest_timeout);
                call->link.interrupt = NULL;
        }
        return r < 0 ? guest_explain(caller, r, call->reply) : 0;
}

/* A call that is refused before it is sent is recorded with its request, by the router. */
static int call_and_record(Caller *caller, const Uuid *id, Use use, GuestCall *call, Sandbox *sandbox,
                           Waiter *turn) {
        int r = await_and_call(caller, id, use, call, sandbox, turn);

        if (call->was_sent)
                activity_record_guest_call(caller, sandbox, call->name, call->arguments, r, &call->entry);

        /* A client that has seen the exit may delete the sandbox before the record's own check is due. */
        if (r >= 0 && streq(call->name, "get") && field_text(call->arguments, "process_id"))
                exits_record(caller->service, sandbox, field_text(call->arguments, "process_id"),
                             call->reply);
        return r;
}

int guest_call_begin(Caller *caller, const Uuid *id, Use use, GuestCall *call, Sandbox *sandbox) {
        return call_and_record(caller, id, use, call, sandbox, NULL);
}

int guest_call_counted(Caller *caller, const Uuid *id, Use use, GuestCall *call, Sandbox *sandbox) {
        auto_waiter Waiter turn = {};

        return call_and_record(caller, id, use, call, sandbox, &turn);
}

int guest_call(Caller *caller, const Uuid *id, Use use, const char *name, const json_t *arguments,
               Sandbox *sandbox, json_t **ret) {
        auto_cleanup(guest_call_done) GuestCall call = { name, arguments, .link = AGENT_LINK_INIT };

        int r = guest_call_counted(caller, id, use, &call, sandbox);
        if (r >= 0)
                *ret = TAKE_PTR(call.reply);
        return r;
}

int guest_ask(Caller *caller, const Uuid *id, const char *name, json_t *arguments, json_t **ret) {
        auto_json json_t *owned = arguments, *reply = NULL;
        auto_sandbox Sandbox sandbox = {};

        return owned ? guest_call(caller, id, USE_ACCESS, name, owned, &sandbox, ret ? ret : &reply)
                     : -ENOMEM;
}

json_t *guest_time(const json_t *reply, const char *key) {
        Timestamp time = timestamp_format(CLAMP(field_int(reply, key), 0, LATEST_TIME));

        return json_string(time.text);
}
