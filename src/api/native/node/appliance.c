/* appliance.c: the routes whose work space-admin does. That has a method for each, named as the route's
 * operation, so the handlers only choose a node, and pass requests, replies and files to and fro. */
#include <ctype.h>
#include <sys/socket.h>

#include "api/native/node/handlers.h"
#include "api/router/audit.h"
#include "lib/rack/rack.h"
#include "lib/service/network/settings.h"
#include "lib/service/node/admin.h"
#include "lib/service/node/rack.h"

#define PIECE (64 * KIB)

/* What to do if the Space-Node header names another node of the rack. */
typedef enum Reach {
        ANY_NODE,       /* Pass the call on. */
        THIS_NODE_ONLY, /* Refuse it. */
} Reach;

/* NULL is this node. Consumes the parameters. */
static int call_admin_of(Call *call, const char *node, json_t *parameters, IpcReply *reply) {
        const char *operation = call->route->operation_id;
        AdminCall admin = {
                .node = node,
                .method = FORMAT("%c%s", toupper(operation[0]), operation + 1),
                .is_unchecked = !http_is_admitted(call->http),
        };

        return admin_call(&call->caller, admin, parameters, reply);
}

/* The same on the node that the Space-Node header names, or else on this one. */
static int call_admin(Call *call, Reach reach, json_t *parameters, IpcReply *reply) {
        const char *header = http_header(call->http, "space-node");
        auto_json json_t *owned = parameters;
        Uuid node;

        if (!header)
                return call_admin_of(call, NULL, TAKE_PTR(owned), reply);

        int r = id_parse("", header, "Space-Node", &node, &call->caller.fault);
        if (r >= 0)
                r = rack_require(&call->caller);
        if (r < 0)
                return r;
        if (reach == THIS_NODE_ONLY && rack_is_remote(node.text))
                return fail_field(&call->caller.fault, FAULT_INVALID, "Space-Node",
                                  "this call cannot be passed on; send it to that node itself");
        return call_admin_of(call, node.text, TAKE_PTR(owned), reply);
}

static json_t *parameters_of(const Call *call) {
        return call->body ? json_incref(call->body) : json_object();
}

static int pass_through(Call *call, Reach reach) {
        auto_reply IpcReply reply = {};

        int r = call_admin(call, reach, parameters_of(call), &reply);
        return r < 0 ? r : call_reply(call, TAKE_PTR(reply.body));
}

int handle_appliance_call(Call *call) {
        return pass_through(call, ANY_NODE);
}

int handle_local_appliance_call(Call *call) {
        return pass_through(call, THIS_NODE_ONLY);
}

int handle_upgrade(Call *call) {
        int r = egress_settings_add_uplink(&call->caller, call->body);

        return r < 0 ? r : pass_through(call, ANY_NODE);
}

/* Feeds the request's body to a job. If the job stops reading, its verdict says why: it has failed, or it has
 * all that it needs, and the rest of the body is then read and dropped. */
static int upload(Call *call, json_t *parameters) {
        auto_reply IpcReply reply = {};
        auto_json json_t *job = NULL;

        int r = call_admin(call, THIS_NODE_ONLY, parameters, &reply);
        while (r >= 0) {
                auto_buffer Buffer piece = {};

                if (http_read_piece(call->http, &piece) <= 0)
                        break;
                if (!job && task_send(reply.fds[ADMIN_JOB_DATA], &piece, after(ADMIN_JOB_SILENCE_MAX)) < 0)
                        r = admin_job_await(&call->caller, &reply, &job);
        }
        if (r < 0)
                return r;

        (void) shutdown(reply.fds[ADMIN_JOB_DATA], SHUT_WR);
        r = job ? 0 : admin_job_await(&call->caller, &reply, &job);
        return r < 0 ? r : call_reply(call, TAKE_PTR(job));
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

/* Sends what the job writes as the reply's body, until either side stops. The reply begins only with the
 * first bytes, so that a job which fails before it has written any is answered with an ordinary error. */
static int send_job_output(Call *call, int fd) {
        while (!http_client_gone(call->http)) {
                auto_buffer Buffer piece = {};

                if (http_stream_congested(call->http)) {
                        if (task_park(after(ADMIN_JOB_SILENCE_MAX)) < 0)
                                break;
                        continue;
                }
                if (task_read(fd, &piece, PIECE, after(ADMIN_JOB_SILENCE_MAX)) < 0)
                        break;
                if (!http_has_answered(call->http)) {
                        http_add_header(call->http, "Content-Type", "application/octet-stream");
                        http_stream_begin(call->http, call->route->status);
                }

                int r = buffer_append(http_stream_buffer(call->http), buffer_data(&piece), piece.size);
                if (r < 0)
                        return r;
                http_stream_flush(call->http);
        }
        return 0;
}

int handle_back_up(Call *call) {
        auto_reply IpcReply reply = {};
        auto_json json_t *job = NULL;

        int r = call_admin(call, THIS_NODE_ONLY, parameters_of(call), &reply);
        if (r < 0)
                return r;

        r = send_job_output(call, reply.fds[ADMIN_JOB_DATA]);
        fd_close(&reply.fds[ADMIN_JOB_DATA]);
        if (r >= 0)
                r = admin_job_await(&call->caller, &reply, &job);
        if (r < 0 && http_has_answered(call->http))
                http_stream_abort(call->http);
        return r;
}

/* The job runs on the node that has the rack's database, whichever node is asked. If no node has it, any
 * will do. */
int handle_database_job(Call *call) {
        auto_reply IpcReply reply = {};
        Uuid node;

        int r = rack_place_database_job(&call->caller, call->body, &node);
        if (r == 0)
                return pass_through(call, ANY_NODE);
        if (r > 0)
                r = call_admin_of(call, node.text, parameters_of(call), &reply);
        return r < 0 ? r : call_reply(call, TAKE_PTR(reply.body));
}

/* The caller is a node with a join token, which space-admin checks. The reply holds the rack's keys. */
int handle_admit_node(Call *call) {
        auto_reply IpcReply reply = {};

        if (!call->listener->is_tls)
                return fail(&call->caller.fault, FAULT_FORBIDDEN, "a node joins over TLS");

        int r = rack_count_join(&call->caller);
        if (r >= 0)
                r = call_admin_of(call, NULL, parameters_of(call), &reply);
        if (r < 0)
                return r;

        text_set(call->caller.principal.key_name, "a join token");
        r = audit_begin(&call->trace, &call->caller, call->route->operation_id, call->body);
        return r < 0 ? r : call_reply(call, TAKE_PTR(reply.body));
}

/* If the database is away, the key has not been checked, and space-admin looks it up in the standby. The call
 * can then be recorded only afterwards, in the database that it has promoted. */
int handle_promote(Call *call) {
        const char *key = http_bearer_token(call->http);
        Digest hash = sha256_hex(key, strlen(key));
        bool has_database = call->caller.principal.is_admin;
        auto_reply IpcReply reply = {};

        int r = call_admin(call, ANY_NODE,
                           json_pack("{ss sb so*}", "key_hash", hash.text, "has_database", has_database,
                                     "force", field_bool(call->body, "force") ? json_true() : NULL),
                           &reply);
        if (r < 0)
                return r;
        if (!has_database) {
                text_set(call->caller.principal.key_name, "%s", field_text_or(reply.body, "key_name", ""));
                (void) audit_begin(&call->trace, &call->caller, call->route->operation_id, call->body);
        }
        return call_reply(call, json_pick(reply.body, "last_commit_at"));
}

int handle_get_ca(Call *call) {
        return http_respond_file(call->http, "application/x-pem-file", CA_CERTIFICATE);
}
