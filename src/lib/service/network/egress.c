/* egress.c: asks space-egress for its keys, and has it refresh the gateways. */
#include "lib/service/network/egress.h"

#include "lib/egress/seal.h"
#include "lib/rack/rack.h"

#define EGRESS_TIMEOUT MINUTE

int egress_call(Caller *caller, const char *method, json_t *parameters, IpcReply *reply) {
        return ipc_call(EGRESS_ADDRESS, method, parameters, after(EGRESS_TIMEOUT), reply, &caller->fault) < 0
                       ? FAULTED
                       : 0;
}

int egress_token_key(Caller *caller, uint8_t ret[32]) {
        auto_reply IpcReply reply = {};
        auto_buffer Buffer key = {};

        int r = egress_call(caller, EGRESS_METHOD("GetTokenKey"), json_object(), &reply);
        if (r >= 0)
                r = buffer_append_hex(&key, field_text_or(reply.body, "key", ""));
        if (r < 0)
                return r;
        if (key.size != DERIVED_KEY_SIZE)
                return -EBADMSG;

        memcpy(ret, buffer_data(&key), key.size);
        return 0;
}

int egress_seal(Caller *caller, const char *owner, const char *secret, Buffer *out) {
        auto_reply IpcReply reply = {};

        int r = egress_call(caller, EGRESS_METHOD("GetSealingKey"), json_object(), &reply);
        return r < 0 ? r
                     : secret_seal(field_text(reply.body, "public_key"), organization_of(caller), owner,
                                   secret, out);
}

/* A node that has no sandbox in memory runs no gateway, and so is not asked. */
static int refresh_other_nodes(Caller *caller, const char *organization) {
        auto_json json_t *rows = NULL;

        int result =
                db_rows(caller->service->db, &rows,
                        SQL("SELECT DISTINCT node_id FROM sandboxes WHERE node_id <> $1 "
                            " AND organization_id = coalesce($2, organization_id) AND is_resident(state)",
                            rack_own_node(), organization));
        for_each_item(row, rows) {
                auto_reply IpcReply reply = {};

                if (rack_call(field_text(row, "node_id"), EGRESS_METHOD("Refresh"),
                              json_pack("{ss*}", "organization", organization), after(EGRESS_TIMEOUT), &reply,
                              &caller->fault) < 0)
                        result = FAULTED;
        }
        return result;
}

int egress_enforce(Caller *caller, const char *organization) {
        if (egress_call(caller, EGRESS_METHOD("Refresh"), json_pack("{ss*}", "organization", organization),
                        NULL) >= 0 &&
            (!rack_own_node() || refresh_other_nodes(caller, organization) >= 0))
                return 0;

        Fault cause = caller->fault;
        return fail(&caller->fault, FAULT_UNAVAILABLE,
                    "the change is stored, and may not be enforced yet; send it again (%.300s)",
                    cause.message);
}
