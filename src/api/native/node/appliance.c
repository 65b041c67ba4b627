/* appliance.c: the routes under /node. space-admin does the work; this passes requests and files to and fro.
 */
#include "api/native/node/appliance.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "lib/base/text.h"
#include "lib/rack/rack.h"
#include "lib/task/semaphore.h"

#define ADMIN_TIMEOUT (5 * MINUTE)
#define UNCHECKED_CALLS_MAX 2
#define JOB_SILENCE_MAX (30 * MINUTE)
#define PIECE (64 * KIB)
#define VERDICT_MAX (64 * KIB)

/* The descriptors in the reply of a job that streams. */
enum {
        DATA,
        VERDICT,
};

int call_admin_of(Call *call, const char *node, json_t *parameters, IpcReply *reply) {
        const char *operation = call->route->operation_id,
                   *method = FORMAT(ADMIN_METHOD("%c%s"), toupper(operation[0]), operation + 1);

        /* A join token, or a key while the database is away, can be checked only by space-admin. Each check
         * starts a process as root, and takes one of the few connections that an operator's calls need. */
        static Semaphore unchecked_calls = { .limit = UNCHECKED_CALLS_MAX };
        auto_permit Permit permit = {};
        if (!http_is_admitted(call->http) &&
            semaphore_acquire(&unchecked_calls, after(ADMIN_TIMEOUT), &permit) < 0)
                return fail(&call->caller.fault, FAULT_RATE_LIMITED,
                            "too many callers are waiting to have their credentials checked; try again");

        if (rack_is_remote(node))
                return rack_call(node, method, parameters, after(ADMIN_TIMEOUT), reply, &call->caller.fault);

        int r = ipc_call_once(ADMIN_ADDRESS, method, parameters, after(ADMIN_TIMEOUT), reply,
                              &call->caller.fault);
        for (size_t i = 0; r >= 0 && i < reply->n_fds; i++)
                r = checked(fcntl(reply->fds[i], F_SETFL, O_NONBLOCK));
        return r;
}

int call_admin(Call *call, json_t *parameters, IpcReply *reply) {
        const char *header = http_header(call->http, "space-node");
        auto_json json_t *owned = parameters;
        Uuid node = {};

        int r = header ? id_parse("", header, "Space-Node", &node, &call->caller.fault) : 0;
        if (r >= 0 && header)
                r = rack_require(call);
        if (r < 0 || !header || !rack_is_remote(node.text))
                return r < 0 ? r : call_admin_of(call, NULL, TAKE_PTR(owned), reply);
        if ((call->route->flags & (ROUTE_UPLOADS | ROUTE_DOWNLOADS)) ||
            STR_IN_SET(call->route->operation_id, "createJoinToken", "joinRack"))
                return fail_field(&call->caller.fault, FAULT_INVALID, "Space-Node",
                                  "this call cannot be passed on; send it to that node itself");
        return call_admin_of(call, node.text, TAKE_PTR(owned), reply);
}

int handle_appliance_call(Call *call) {
        auto_reply IpcReply reply = {};

        int r = call_admin(call, call->body ? json_incref(call->body) : json_object(), &reply);
        return r < 0 ? r : call_reply(call, TAKE_PTR(reply.body));
}

/* The download goes the way that sandboxes' traffic does. */
int handle_upgrade(Call *call) {
        auto_json json_t *uplink = NULL;

        int r = db_row(
                call->caller.service->db, &uplink,
                SQL("SELECT settings->'proxy'->>'url' AS proxy, settings->'proxy'->>'sealed_url' AS sealed_proxy, "
                    " settings->>'trusted_cas' AS trusted_cas "
                    "FROM egress_settings WHERE organization_id IS NULL"));
        if (r > 0 && json_object_update(call->body, uplink) < 0)
                r = -ENOMEM;
        return r < 0 ? r : handle_appliance_call(call);
}

/* Gives the job, or its failure as the call's. */
static int await_verdict(Call *call, int fd, json_t **ret_job) {
        auto_buffer Buffer text = {};

        while (text.size < VERDICT_MAX && task_read(fd, &text, PIECE, after(JOB_SILENCE_MAX)) >= 0)
                continue;

        auto_json json_t *verdict = json_loadb(buffer_data(&text), text.size, 0, NULL);
        if (!field(verdict, "job"))
                return fail(&call->caller.fault, FAULT_RUNTIME, "the job was interrupted");
        if (field_int(verdict, "fault") != FAULT_NONE)
                return fail(&call->caller.fault,
                            (FaultKind) CLAMP(field_int(verdict, "fault"), FAULT_INVALID, FAULT_NOT_READY),
                            "%s", field_text_or(field(verdict, "job"), "error", "the job failed"));

        *ret_job = json_incref(field(verdict, "job"));
        return 0;
}

static int upload(Call *call, json_t *parameters) {
        auto_reply IpcReply reply = {};
        json_t *job = NULL;

        int r = call_admin(call, parameters, &reply);
        if (r < 0)
                return r;

        /* Whichever side stops first, the verdict says why. A job that has all it needs may stop before the
         * end. */
        for (bool is_read = true;;) {
                auto_buffer Buffer piece = {};

                if (http_read_piece(call->http, &piece) <= 0)
                        break;
                is_read = is_read && task_send(reply.fds[DATA], &piece, after(JOB_SILENCE_MAX)) >= 0;
                r = is_read || job ? 0 : await_verdict(call, reply.fds[VERDICT], &job);
                if (r < 0)
                        return r;
        }
        (void) shutdown(reply.fds[DATA], SHUT_WR);

        r = job ? 0 : await_verdict(call, reply.fds[VERDICT], &job);
        return r < 0 ? r : call_reply(call, job);
}

int handle_upload_bundle(Call *call) {
        bool reboot = true;

        int r = call_query_switch(call, "reboot", &reboot);
        return r < 0 ? r : upload(call, json_pack("{sb}", "reboot", reboot));
}

int handle_restore(Call *call) {
        auto_json json_t *passphrase = json_string(http_header(call->http, "backup-passphrase"));
        bool erase = false;

        if (json_string_length(passphrase) == 0)
                return fail_field(&call->caller.fault, FAULT_INVALID, "Backup-Passphrase",
                                  "send the backup's passphrase in a Backup-Passphrase header");

        int r = call_query_switch(call, "erase", &erase);
        return r < 0 ? r : upload(call, json_pack("{sO sb}", "passphrase", passphrase, "erase", erase));
}

int handle_back_up(Call *call) {
        auto_reply IpcReply reply = {};
        auto_json json_t *job = NULL;

        int r = call_admin(call, json_incref(call->body), &reply);
        if (r < 0)
                return r;

        /* The answer begins with the first bytes, so that a failure before them is an error like any other.
         */
        while (!http_client_gone(call->http)) {
                auto_buffer Buffer piece = {};

                if (http_stream_congested(call->http)) {
                        if (task_park(after(JOB_SILENCE_MAX)) < 0)
                                break;
                        continue;
                }
                if (task_read(reply.fds[DATA], &piece, PIECE, after(JOB_SILENCE_MAX)) < 0)
                        break;
                if (!http_has_answered(call->http)) {
                        http_add_header(call->http, "Content-Type", "application/octet-stream");
                        http_stream_begin(call->http, call->route->status);
                }
                r = buffer_append(http_stream_buffer(call->http), buffer_data(&piece), piece.size);
                if (r < 0)
                        break;
                http_stream_flush(call->http);
        }

        fd_close(&reply.fds[DATA]);
        if (r >= 0)
                r = await_verdict(call, reply.fds[VERDICT], &job);
        if (r < 0 && http_has_answered(call->http))
                http_stream_abort(call->http);
        return r;
}

int handle_get_ca(Call *call) {
        return http_respond_file(call->http, "application/x-pem-file", CA_CERTIFICATE);
}
