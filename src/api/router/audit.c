/* audit.c: writes the audit trail, without the secrets that a request may hold. */
#include "api/router/audit.h"

#include "api/router/id.h"
#include "lib/model/row.h"
#include "lib/service/access/audit_record.h"
#include "lib/service/activity/activity.h"
#include "lib/task/offload.h"

#define VALUE_SIZE_MAX (2 * KIB)
#define WITHHELD "(withheld)"

/* For each root key. Records stay for 400 days, so an agent must not be able to make many. */
static const Rate refused_create_rate = { .interval = 10 * MINUTE, .burst = 30 };

static const char *const harmless_fields[] = {
        "confirm_within",
        "disk",
        "email",
        "erase",
        "event_types",
        "expires_at",
        "expires_in",
        "force",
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
        "secret_arn",
        "secret_arns",
        "size",
        "storage_mib",
        "records_mib",
        "tag",
        "template",
        "vcpu",
        "allow",
        "ceiling",
        "default_policies",
        "limits",
        "bounds",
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

/* Keeps the name of each field, but the value of only the harmless ones, since any other may be a secret. */
static json_t *describe_body(const json_t *body) {
        json_t *fields = json_object(), *value;
        const char *name;

        json_object_foreach((json_t *) body, name, value) {
                bool is_kept = str_in_list(name, harmless_fields) && !json_is_large(value) &&
                               json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) <= VALUE_SIZE_MAX;

                json_object_set_new(fields, name, is_kept ? json_incref(value) : json_string(WITHHELD));
        }

        /* A change of the node's settings is recorded with the settings' names and without their values. */
        if (field(body, "settings"))
                json_object_set_new(fields, "settings", json_object());
        json_object_foreach(field(body, "settings"), name, value)
                json_object_set_new(field(fields, "settings"), name, json_string(WITHHELD));
        return fields;
}

bool audit_wants(const Caller *caller, Action action) {
        const ActionRule *rule = action_rule(action);

        return rule->is_audited && caller->principal.key.text[0] &&
               caller->fault.kind != FAULT_RATE_LIMITED && (!rule->needs_admin || caller->principal.is_admin);
}

static json_t *describe_request(const Trace *trace, const Caller *caller, const char *operation,
                                const json_t *body) {
        char *path = FORMAT("%s", http_path(trace->http) ?: trace->route.text);

        text_make_printable(path);
        return json_pack("{ss ss so so ss ss ss so}", "action", operation, "actor",
                         caller->principal.key_name, "key_id",
                         id_to_json("key_", uuid_or_null(&caller->principal.key)), "organization_id",
                         id_to_json("org_", uuid_or_null(&caller->principal.organization)), "method",
                         http_method(trace->http), "path", path, "request_id", trace->id, "fields",
                         describe_body(body));
}

int audit_begin(Trace *trace, Caller *caller, const char *operation, const json_t *body) {
        auto_json json_t *record = describe_request(trace, caller, operation, body);
        Uuid id = uuid_new();

        trace->changes = true;
        if (!record || audit_record_add(caller->service, &id, record) < 0)
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the audit trail cannot be written, so nothing was done");
        trace->audit = id;
        return 0;
}

void audit_end(const Trace *trace, const Caller *caller) {
        if (trace->audit.text[0])
                (void) audit_record_finish(caller->service, &trace->audit, http_status(trace->http),
                                           trace->resource);
}

void audit_refused_create(const Trace *trace, const Caller *caller, Action action, const Uuid *sandbox) {
        if (!caller->principal.is_bounded || action != ACTION_CHANGE_SANDBOXES || sandbox->text[0] ||
            (caller->fault.kind != FAULT_FORBIDDEN && caller->fault.kind != FAULT_QUOTA) ||
            rate_take(FORMAT("refused creates %s", caller->principal.root_key.text), refused_create_rate,
                      monotonic()) > 0)
                return;

        auto_json json_t *record =
                json_merge(describe_request(trace, caller, caller->activity->name.text, NULL),
                           json_pack("{so}", "refusal", activity_fault_details(caller)));
        Uuid id = uuid_new();

        if (record && audit_record_add(caller->service, &id, record) >= 0)
                (void) audit_record_finish(caller->service, &id, fault_status(&caller->fault), "");
}
