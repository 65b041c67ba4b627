/* control.c: the agent keeps the count of a command's numbered requests, since only there can a request be
 * counted and carried out in one step. */
#include "lib/service/guest/control.h"

#include "lib/service/guest/execution.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/guest/input.h"

#define INPUT_WAIT_MAX (30 * SEC)

int refuse_not_started(Caller *caller) {
        fault_set(&caller->fault, FAULT_CONFLICT, "the command has not started; send recovery_start");
        fault_add_detail(&caller->fault, "reason", PROCESS_NOT_STARTED);
        return FAULTED;
}

/* By the digest, the agent tells a repeat from another request with the same number. */
static json_t *numbering(int64_t seq, const json_t *arguments) {
        auto_free char *text = json_dumps(arguments, JSON_COMPACT | JSON_SORT_KEYS);
        if (!text)
                return NULL;

        Digest digest = sha256_hex(text, strlen(text));
        return json_pack("{sI ss}", "seq", (json_int_t) seq, "digest", digest.text);
}

static int send_once(Caller *caller, const Session *session, const char *name, const json_t *arguments) {
        auto_cleanup(guest_call_done) GuestCall call = { name, arguments, .link = AGENT_LINK_INIT,
                                                         .execution = session->execution };
        auto_sandbox Sandbox sandbox = {};

        if (session_is_revoked(caller, &session->id))
                return fail(&caller->fault, FAULT_UNAUTHORIZED, "the session was revoked");

        int r = guest_call_counted(caller, &session->sandbox, USE_ACCESS, &call, &sandbox);
        if (r < 0 && session->request && field_is(call.reply, "error", "not_found")) {
                caller->fault = (Fault) {};
                return refuse_not_started(caller);
        }
        return r < 0 ? r : field_bool(call.reply, "repeated");
}

int control_send(Caller *caller, const Session *session, int64_t seq, const json_t *request) {
        const char *name = field(request, "signal") ? (seq > 0 ? "signal_once" : "signal")
                                                    : (seq > 0 ? "input_once" : "input");
        auto_json json_t *arguments = json_merge(
                json_merge(json_pack("{ss+}", "process_id", session_prefix(session->kind), session->id.text),
                           seq > 0 ? numbering(seq, request) : json_object()),
                json_incref((json_t *) request));
        usec_t deadline = after(INPUT_WAIT_MAX);

        int r = arguments ? execution_require(caller, &session->execution, &session->sandbox) : -ENOMEM;
        if (r < 0)
                return r;

        for (unsigned refusals = 0;; refusals++) {
                r = send_once(caller, session, name, arguments);
                if (r >= 0 || !streq(fault_detail(&caller->fault, "reason"), "input_full") ||
                    monotonic() >= deadline)
                        return r;

                caller->fault = (Fault) {};
                task_sleep(input_retry_time(refusals) - monotonic());
        }
}
