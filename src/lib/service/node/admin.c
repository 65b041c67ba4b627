/* admin.c: sends a call to the space-admin of this node or of another, and reads the verdict of its job. */
#include "lib/service/node/admin.h"

#include <fcntl.h>

#include "lib/rack/rack.h"
#include "lib/task/semaphore.h"

#define ADMIN_TIMEOUT (5 * MINUTE)
#define UNCHECKED_CALLS_MAX 2
#define VERDICT_MAX (64 * KIB)

int admin_call(Caller *caller, AdminCall call, json_t *parameters, IpcReply *reply) {
        const char *method = FORMAT(ADMIN_METHOD("%s"), call.method);

        /* A join token, or a key while the database is away, can be checked only by space-admin. Each check
         * starts a process as root, and takes one of the few connections that an operator's calls need. */
        static Semaphore unchecked_calls = { .limit = UNCHECKED_CALLS_MAX };
        auto_permit Permit permit = {};
        if (call.is_unchecked && semaphore_acquire(&unchecked_calls, after(ADMIN_TIMEOUT), &permit) < 0) {
                json_decref(parameters);
                return fail(&caller->fault, FAULT_RATE_LIMITED,
                            "too many callers are waiting to have their credentials checked; try again");
        }

        if (rack_is_remote(call.node))
                return rack_call(call.node, method, parameters, after(ADMIN_TIMEOUT), reply, &caller->fault);

        int r = ipc_call_once(ADMIN_ADDRESS, method, parameters, after(ADMIN_TIMEOUT), reply, &caller->fault);
        for (size_t i = 0; r >= 0 && i < reply->n_fds; i++)
                r = checked(fcntl(reply->fds[i], F_SETFL, O_NONBLOCK));
        return r;
}

int admin_job_await(Caller *caller, const IpcReply *reply, json_t **ret) {
        auto_buffer Buffer text = {};

        while (text.size < VERDICT_MAX && task_read(reply->fds[ADMIN_JOB_VERDICT], &text, VERDICT_MAX,
                                                    after(ADMIN_JOB_SILENCE_MAX)) >= 0)
                continue;

        auto_json json_t *verdict = json_loadb(buffer_data(&text), text.size, 0, NULL);
        json_t *job = field(verdict, "job");
        int64_t kind = field_int(verdict, "fault");

        if (!job)
                return fail(&caller->fault, FAULT_RUNTIME, "the job was interrupted");
        if (kind != FAULT_NONE)
                return fail(&caller->fault, (FaultKind) CLAMP(kind, FAULT_INVALID, FAULT_NOT_READY), "%s",
                            field_text_or(job, "error", "the job failed"));

        *ret = json_incref(job);
        return 0;
}
