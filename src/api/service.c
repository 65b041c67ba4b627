/* service.c: see service.h. */
#include "api/service.h"

#include <inttypes.h>

#include "api/egress.h"
#include "lib/base/text.h"
#include "lib/store/policy.h"

#define QUEUED_OPERATIONS_MAX 64
#define TEMPLATE_NAME_ALPHABET LETTERS DIGITS "._-"

int idempotency_claim(Caller *caller, Uuid *id) {
        auto_json json_t *earlier = NULL;
        if (!caller->is_idempotent)
                return 0;

        int r = db_exec(
                caller->api->db,
                SQL("INSERT INTO idempotency_keys (organization_id, key_hash, request_hash, resource_id) "
                    "VALUES ($1, $2, $3, $4) ON CONFLICT (organization_id, key_hash) DO UPDATE "
                    " SET request_hash = $3, resource_id = $4, created_at = now() "
                    " WHERE idempotency_keys.created_at < now() - interval '24 hours'",
                    caller->organization.text, caller->idempotency_key.text, caller->request.text, id->text));
        if (r != 0)
                return MIN(r, 0);

        r = db_row(caller->api->db, &earlier,
                   SQL("SELECT * FROM idempotency_keys WHERE organization_id = $1 AND key_hash = $2",
                       caller->organization.text, caller->idempotency_key.text));
        if (r < 0)
                return r;
        if (!field_is(earlier, "request_hash", caller->request.text))
                return fail(&caller->fault, FAULT_KEY_REUSED,
                            "this Idempotency-Key was used for a different request; send a new key");

        r = uuid_parse(field_text(earlier, "resource_id"), id);
        return r < 0 ? r : 1;
}

int sandbox_load(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_row(caller->api->db, row,
                       SQL("SELECT *, " PENDING_VERBS " FROM sandboxes "
                           "WHERE id = $1 AND organization_id = $2 AND state <> 'deleted'",
                           id->text, caller->organization.text));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox") : MIN(r, 0);
}

int sandbox_lock(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_exec(caller->api->db,
                        SQL("SELECT FROM sandboxes WHERE id = $1 AND organization_id = $2 FOR NO KEY UPDATE",
                            id->text, caller->organization.text));
        return r < 0 ? r : sandbox_load(caller, id, row);
}

int template_resolve(Caller *caller, const char *reference, json_t **row) {
        size_t length = strcspn(reference, ":@");
        const char *name = FORMAT("%.*s", (int) length, reference), *suffix = reference + length;
        const char *digest = startswith(suffix, "@sha256:"), *tag = startswith(suffix, ":");

        bool valid_suffix =
                digest ? text_is_made_of(digest, LOWER_HEX, 12, 64)
                : tag  ? text_is_made_of(tag, TEMPLATE_NAME_ALPHABET, 1, 128) && !strchr(".-", tag[0])
                       : suffix[0] == '\0';
        if (!text_is_made_of(name, TEMPLATE_NAME_ALPHABET, 1, 255) || STR_IN_SET(name, ".", "..") ||
            !valid_suffix)
                return fail_field(&caller->fault, FAULT_INVALID, "template",
                                  "template must be name, name:tag or name@sha256:<12 to 64 hex digits>");

        int r = db_row(caller->api->db, row,
                       SQL("SELECT * FROM templates WHERE (name = $1 OR aliases ? $1) AND $2 = 'latest' "
                           " AND starts_with(digest, $3)",
                           name, tag ? tag : "latest", digest ? digest : ""));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "template",
                                  "there is no template \"%s\"; GET /v1/templates lists them", reference);
        return MIN(r, 0);
}

typedef struct Request {
        Caller *caller;
        Uuid sandbox, operation;
        const char *verb;
        const json_t *input;
        usec_t timeout;
} Request;

static int insert_sandbox(const Request *request, const json_t *template, const char *node, Shape shape,
                          json_t **row) {
        const json_t *spec = request->input, *resources = field(spec, "resources");

        return db_row(
                request->caller->api->db, row,
                SQL("INSERT INTO sandboxes (id, organization_id, node_id, name, metadata, env, template, "
                    " network_policy, auto_lifecycle, requested, template_digest, default_user, vcpu, memory_mib, "
                    " disk_mib, max_processes, state_operation_id) "
                    "VALUES ($1, $2, $3, $4::jsonb->>'name', $4->'metadata', $4->'env', $4->>'template', "
                    " $4->'network_policy', $4->'auto_lifecycle', $4->'resources', $5, $6, $7, $8, $9, $10, $11) "
                    "RETURNING id, organization_id",
                    request->sandbox.text, request->caller->organization.text, node, spec,
                    field_text(template, "digest"), field_text(template, "default_user"), shape.vcpu,
                    shape.memory_mib, shape.disk_mib,
                    field_int_or(resources, "max_processes", default_max_processes(shape)),
                    request->operation.text));
}

static int create(void *userdata) {
        Request *request = userdata;
        Caller *caller = request->caller;
        auto_json json_t *template = NULL, *node = NULL, *row = NULL;

        int r = idempotency_claim(caller, &request->operation);
        if (r != 0)
                return r;

        r = db_row(caller->api->db, &node, SQL("SELECT id FROM nodes ORDER BY id LIMIT 1"));
        if (r == 0)
                return fail(&caller->fault, FAULT_UNAVAILABLE, "the node is still starting; try again");
        if (r >= 0)
                r = template_resolve(caller, field_text(request->input, "template"), &template);
        if (r >= 0)
                r = policy_hold_references(caller, field(request->input, "network_policy"), "network_policy");
        if (r < 0)
                return r;

        const json_t *resources = field(request->input, "resources");
        Shape shape = {
                .vcpu = field_int_or(resources, "vcpu", DEFAULT_VCPU),
                .memory_mib = field_int_or(resources, "memory_mib", DEFAULT_MEMORY_MIB),
                .disk_mib = MAX(field_int_or(resources, "disk_mib", DEFAULT_DISK_MIB),
                                field_int(template, "disk_mib")),
        };

        r = admit(caller->api->db, field_text(node, "id"), request->sandbox.text, shape, &caller->fault);
        if (r >= 0)
                r = insert_sandbox(request, template, field_text(node, "id"), shape, &row);
        return r < 0 ? r
                     : operation_enqueue(caller->api->db, &request->operation, row, "create", "requested",
                                         NULL);
}

static int submit(Request *request, int (*body)(void *request), Uuid *ret_operation) {
        request->operation = uuid_new();

        int r = db_transact(request->caller->api->db, body, request);
        *ret_operation = request->operation;
        return MIN(r, 0);
}

int sandbox_create(Caller *caller, const json_t *spec, Uuid *ret_operation) {
        return submit(&(Request) { .caller = caller, .sandbox = uuid_new(), .input = spec }, create,
                      ret_operation);
}

static int enqueue(void *userdata) {
        Request *request = userdata;
        Caller *caller = request->caller;
        Db *db = caller->api->db;
        auto_json json_t *row = NULL;

        int r = idempotency_claim(caller, &request->operation);
        if (r != 0)
                return r;

        r = sandbox_lock(caller, &request->sandbox, &row);
        if (r < 0)
                return r;

        /* A first delete gets in however long the queue is. */
        bool deletes = streq(request->verb, "delete");
        if (json_array_size(field(row, "pending")) >= QUEUED_OPERATIONS_MAX &&
            (!deletes || array_has_text(field(row, "pending"), "delete")))
                return fail(&caller->fault, FAULT_RATE_LIMITED,
                            "the sandbox has %d operations queued already", QUEUED_OPERATIONS_MAX);

        if (deletes)
                r = db_exec(
                        db,
                        SQL("UPDATE operations SET state = 'canceled', completed_at = now(), updated_at = now() "
                            "WHERE sandbox_id = $1 AND verb = 'create' AND started_at IS NULL "
                            " AND completed_at IS NULL",
                            request->sandbox.text));
        else if (STR_IN_SET(request->verb, "wake", "restore", "start"))
                r = admit_to_memory(db, row, &caller->fault);
        else
                r = policy_hold_references(caller, field(request->input, "network_policy"), "network_policy");

        return r < 0 ? r
                     : operation_enqueue(db, &request->operation, row, request->verb, "requested",
                                         request->input);
}

int sandbox_enqueue(Caller *caller, const Uuid *id, const char *verb, const json_t *input,
                    Uuid *ret_operation) {
        return submit(&(Request) { .caller = caller, .sandbox = *id, .verb = verb, .input = input }, enqueue,
                      ret_operation);
}

static int set_timeout(void *userdata) {
        Request *request = userdata;
        Caller *caller = request->caller;
        auto_json json_t *row = NULL;

        int r = idempotency_claim(caller, &request->sandbox);
        if (r != 0)
                return r;

        r = sandbox_lock(caller, &request->sandbox, &row);
        if (r < 0)
                return r;

        json_t *policy = field(row, "auto_lifecycle"), *stage = policy_single_stage(policy);
        if (!stage)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the sandbox's policy is not a single access-idle suspend or delete; "
                            "change its auto_lifecycle with PATCH");
        if (json_object_set_new(stage, "at", json_sprintf("%" PRId64 "s", request->timeout / SEC)) < 0)
                return -ENOMEM;

        return db_exec(
                caller->api->db,
                SQL("UPDATE sandboxes SET auto_lifecycle = $2, accessed_at = now(), idle_check_at = now(), "
                    " updated_at = now() WHERE id = $1 RETURNING pg_notify('idle_changed', '')",
                    request->sandbox.text, policy));
}

int sandbox_set_timeout(Caller *caller, const Uuid *id, usec_t timeout) {
        int r = db_transact(caller->api->db, set_timeout,
                            &(Request) { .caller = caller, .sandbox = *id, .timeout = timeout });
        return MIN(r, 0);
}

int operation_load(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_row(caller->api->db, row,
                       SQL("SELECT * FROM operations WHERE id = $1 AND organization_id = $2", id->text,
                           caller->organization.text));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such operation") : MIN(r, 0);
}

int operation_await(Caller *caller, const Uuid *id, usec_t deadline, json_t **row) {
        Uuid sandbox;

        int r = operation_load(caller, id, row);
        if (r < 0 || uuid_parse(field_text(*row, "sandbox_id"), &sandbox) < 0)
                return r;

        /* It may have ended between that look and this one, so the first wait is skipped. */
        auto_keyed Keyed watcher;
        keyed_join(&watcher, &caller->api->watchers, sandbox.text);
        watcher.signalled = true;

        /* It is accepted, so a database that has gone since is no reason to fail the request. */
        while (!field(*row, "completed_at") && keyed_wait(&watcher, deadline) >= 0)
                if (db_row(caller->api->db, row, SQL("SELECT * FROM operations WHERE id = $1", id->text)) < 0)
                        break;
        return 0;
}
