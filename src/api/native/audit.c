/* audit.c: see audit.h; and the route that lists the trail. */
#include "api/native/audit.h"

#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/routes.h"

#define VALUE_SIZE_MAX (2 * KIB)
#define WITHHELD "(withheld)"

static const char *const harmless_fields[] = {
        "confirm_within",
        "disk",
        "email",
        "erase",
        "expires_at",
        "expires_in",
        "memory_mib",
        "mirror",
        "name",
        "organization_id",
        "publish_tags",
        "reboot",
        "replace",
        "request_burst",
        "requests_per_second",
        "resources",
        "role",
        "sandboxes",
        "scopes",
        "size",
        "storage_mib",
        "tag",
        "template",
        "vcpu",
        "allow",
        "ceiling",
        "default_policies",
        "limits",
        "private_ranges",
        "resolvers",
        "source_address",
        "address",
        "hosts",
        "interval",
        "keep",
        "node_id",
        "region",
        "uses",
        NULL,
};

/* Any other value may be a secret. */
static json_t *describe_body(json_t *body) {
        json_t *fields = json_object(), *value;
        const char *name;

        json_object_foreach(body, name, value) {
                bool is_kept = str_in_list(name, harmless_fields) &&
                               json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) <= VALUE_SIZE_MAX;

                json_object_set_new(fields, name, is_kept ? json_incref(value) : json_string(WITHHELD));
        }

        /* Of the node's settings, the names. */
        if (field(body, "settings"))
                json_object_set_new(fields, "settings", json_object());
        json_object_foreach(field(body, "settings"), name, value)
                json_object_set_new(field(fields, "settings"), name, json_string(WITHHELD));
        return fields;
}

void audit_begin(Call *call, const char *actor) {
        const Caller *caller = &call->caller;
        char *path = FORMAT("%s", http_path(call->http));

        text_make_printable(path);
        auto_json json_t *record = json_pack(
                "{ss ss so so ss ss ss so}", "action", call->route->operation_id, "actor", actor, "key_id",
                id_to_json("key_", caller->key.text[0] ? caller->key.text : NULL), "organization_id",
                id_to_json("org_", caller->organization.text[0] ? caller->organization.text : NULL), "method",
                call->route->method, "path", path, "request_id", call->trace.id, "fields",
                describe_body(call->body));

        call->audit = uuid_new();
        call->trace.changes = true;
        (void) db_exec(caller->api->db,
                       SQL("INSERT INTO audit_log (id, record) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                           call->audit.text, record));
}

void audit_end(Call *call) {
        if (call->audit.text[0])
                (void) db_exec(
                        call->caller.api->db,
                        SQL("UPDATE audit_log SET status = $2, resource_id = nullif($3, '') WHERE id = $1",
                            call->audit.text, http_status(call->http), call->trace.resource));
}

static json_t *render_record(const json_t *row) {
        return json_merge(json_pick(row, "sequence", "created_at", "status", "resource_id"),
                          json_incref(field(row, "record")));
}

int handle_list_audit_log(Call *call) {
        Page page;

        int r = page_begin(call, BY_SEQUENCE, &page);
        return r < 0 ? r
                     : page_reply(
                               call, &page,
                               SQL("SELECT * FROM audit_log WHERE sequence < coalesce($1::bigint, 9223372036854775807) "
                                   "ORDER BY sequence DESC LIMIT $2",
                                   page.after, page.limit + 1),
                               render_record);
}
