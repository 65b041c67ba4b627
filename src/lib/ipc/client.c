/* client.c: makes Varlink calls. Each has a connection of its own, so calls never queue behind each other. */
#include "lib/ipc/ipc.h"
#include "lib/ipc/variant.h"
#include "lib/task/stopwatch.h"
#include "lib/task/task.h"

#define RETRY_DELAY (50 * MSEC)

typedef struct Call {
        Task *task;
        IpcReply reply;
        bool finished, disconnected, failed;
} Call;

void ipc_reply_done(IpcReply *reply) {
        json_decref(reply->body);
        for (size_t i = 0; i < reply->n_fds; i++)
                fd_close(&reply->fds[i]);
        *reply = (IpcReply) {};
}

int ipc_reply_add_fd(IpcReply *reply, int fd) {
        if (fd < 0)
                return fd;
        if (reply->n_fds == ELEMENTSOF(reply->fds)) {
                fd_close(&fd);
                return -ENOBUFS;
        }
        reply->fds[reply->n_fds++] = fd;
        return 0;
}

static IpcReply take_reply(IpcReply *reply) {
        IpcReply taken = *reply;

        *reply = (IpcReply) {};
        return taken;
}

static int on_reply(sd_varlink *link, sd_json_variant *parameters, const char *error,
                    sd_varlink_reply_flags_t flags, void *userdata) {
        Call *call = userdata;
        if (call->finished)
                return 0;

        call->finished = true;
        call->disconnected = flags & SD_VARLINK_REPLY_LOCAL;
        call->failed = error != NULL;
        call->reply.body = variant_to_json(parameters);
        if (streq(error, SD_VARLINK_ERROR_INVALID_PARAMETER))
                json_object_update_new(
                        call->reply.body,
                        json_pack("{si so}", "errno", EINVAL, "message",
                                  json_sprintf("the parameter %s does not fit the method's definition",
                                               field_text_or(call->reply.body, "parameter", "?"))));
        else if (error && !streq(error, IPC_ERROR))
                json_object_set_new(call->reply.body, "message", json_string(error));

        for (size_t i = 0; ipc_reply_add_fd(&call->reply, sd_varlink_take_fd(link, i)) >= 0; i++)
                continue;
        task_wake(call->task);
        return 0;
}

/* Returns 0 once the server has answered, whatever it said. */
static int call_once(const char *address, const char *method, sd_json_variant *parameters, usec_t deadline,
                     Call *call) {
        IN_STAGE(STAGE_HOST);
        auto_cleanup(sd_varlink_close_unrefp) sd_varlink *link = NULL;

        int r = sd_varlink_connect_address(&link, address);
        if (r < 0)
                return r;

        sd_varlink_set_userdata(link, call);
        r = sd_varlink_set_allow_fd_passing_input(link, true);
        if (r >= 0)
                r = sd_varlink_set_relative_timeout(link, UINT64_MAX);
        if (r >= 0)
                r = sd_varlink_bind_reply(link, on_reply);
        if (r >= 0)
                r = sd_varlink_attach_event(link, task_event(), SD_EVENT_PRIORITY_NORMAL);
        if (r >= 0)
                r = sd_varlink_invoke(link, method, parameters);
        while (r >= 0 && !call->finished)
                r = task_park(deadline);

        return call->disconnected ? -ECONNRESET : MIN(r, 0);
}

int ipc_call(const char *address, const char *method, json_t *parameters, usec_t deadline, IpcReply *reply,
             Fault *fault) {
        auto_json json_t *owned = parameters;
        auto_variant sd_json_variant *variant = NULL;

        int r = owned ? variant_from_json(owned, &variant) : -ENOMEM;
        if (r < 0)
                return r;

        for (;; task_sleep(RETRY_DELAY)) {
                Call call = { .task = task_current() };
                r = call_once(address, method, variant, deadline, &call);

                auto_reply IpcReply answer = call.reply;
                if (r < 0 && monotonic() < deadline)
                        continue;
                if (r < 0) {
                        fault_set(fault, FAULT_UNAVAILABLE, "%s got no answer: %s", method, strerror(-r));
                        return -ETIMEDOUT;
                }
                if (call.failed) {
                        int error = (int) CLAMP(field_int_or(answer.body, "errno", EPROTO), 1, 4095);
                        fault_set(fault, error == ENOSPC ? FAULT_FULL : FAULT_RUNTIME, "%s",
                                  field_text_or(answer.body, "message", strerror(error)));
                        return -error;
                }
                if (reply)
                        *reply = take_reply(&answer);
                return 0;
        }
}

int ipc_call_once(const char *address, const char *method, json_t *parameters, usec_t deadline,
                  IpcReply *reply, Fault *fault) {
        auto_json json_t *owned = parameters;
        auto_variant sd_json_variant *variant = NULL;
        Call call = { .task = task_current() };

        int r = owned ? variant_from_json(owned, &variant) : -ENOMEM;
        if (r >= 0)
                r = call_once(address, method, variant, deadline, &call);

        auto_reply IpcReply answer = call.reply;
        if (r < 0)
                return fail(fault, FAULT_UNAVAILABLE, "%s got no answer: %s", method, strerror(-r));
        if (!call.failed) {
                *reply = take_reply(&answer);
                return 0;
        }

        fault_set(fault,
                  (FaultKind) CLAMP(field_int_or(answer.body, "kind", FAULT_INTERNAL), FAULT_INVALID,
                                    FAULT_NOT_READY),
                  "%s", field_text_or(answer.body, "message", "no reason was given"));
        if (field_text_or(answer.body, "field", "")[0])
                fault_add_detail(fault, "field", field_text(answer.body, "field"));
        return FAULTED;
}
