/* audit.c: writes the audit trail, without the secrets that a request may hold. */
#include "api/router/audit.h"

#define VALUE_SIZE_MAX (2 * KIB)
#define WITHHELD "(withheld)"

static const char *const harmless_fields[] = {
        "confirm_within",
        "disk",
        "email",
        "erase",
        "event_types",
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
static json_t *describe_body(const json_t *body) {
        json_t *fields = json_object(), *value;
        const char *name;

        json_object_foreach((json_t *) body, name, value) {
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

static json_t *describe_id(const char *prefix, const Uuid *id) {
        return id->text[0] ? json_sprintf("%s%s", prefix, id->text) : json_null();
}

bool audit_wants(const Caller *caller) {
        return caller->principal.key.text[0] && caller->fault.kind != FAULT_RATE_LIMITED;
}

int audit_begin(Trace *trace, Caller *caller, const char *action, const json_t *body) {
        char *path = FORMAT("%s", http_path(trace->http) ?: trace->route);
        Uuid id = uuid_new();

        text_make_printable(path);
        auto_json json_t *record = json_pack(
                "{ss ss so so ss ss ss so}", "action", action, "actor", caller->principal.key_name, "key_id",
                describe_id("key_", &caller->principal.key), "organization_id",
                describe_id("org_", &caller->principal.organization), "method", http_method(trace->http),
                "path", path, "request_id", trace->id, "fields", describe_body(body));

        trace->changes = true;
        if (!record ||
            db_exec(caller->service->db,
                    SQL("INSERT INTO audit_log (id, record) VALUES ($1, $2) ON CONFLICT DO NOTHING", id.text,
                        record)) < 0)
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the audit trail cannot be written, so nothing was done");
        trace->audit = id;
        return 0;
}

void audit_end(const Trace *trace, const Caller *caller) {
        if (trace->audit.text[0])
                (void) db_exec(
                        caller->service->db,
                        SQL("UPDATE audit_log SET status = $2, resource_id = nullif($3, '') WHERE id = $1",
                            trace->audit.text, http_status(trace->http), trace->resource));
}
