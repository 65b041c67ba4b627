/* service.c: see service.h. */
#include "lib/service/service.h"

#include <inttypes.h>

#include "lib/service/egress.h"

#include "lib/service/templates.h"
#include "lib/service/volumes.h"
#include "lib/store/policy.h"

#define QUEUED_OPERATIONS_MAX 64
#define STREAMS_MAX 512
#define OPERATION_PATIENCE HOUR

int idempotency_claim(Caller *caller, Uuid *id) {
        auto_json json_t *earlier = NULL;
        if (!caller->is_idempotent)
                return 0;

        int r = db_exec(
                caller->api->db,
                SQL("INSERT INTO idempotency_keys (organization_id, key_hash, request_hash, resource_id) "
                    "VALUES ($1, $2, $3, $4) ON CONFLICT (organization_id, key_hash) DO UPDATE "
                    " SET request_hash = $3, resource_id = $4, result = NULL, created_at = now() "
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

int stream_reserve(Caller *caller, const char *sandbox, Keyed *entry) {
        if (keyed_count(&caller->api->streams, sandbox) >= STREAMS_MAX)
                return fail(&caller->fault, FAULT_RATE_LIMITED, "the sandbox has %d streams open already",
                            STREAMS_MAX);

        keyed_join(entry, &caller->api->streams, sandbox);
        return 0;
}

int sandbox_load(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_row(caller->api->db, row,
                       SQL("SELECT *, " PENDING_VERBS " FROM sandboxes "
                           "WHERE id = $1 AND organization_id = $2 AND state <> 'deleted' "
                           " AND (api IN ('native', 'e2b') OR $3)",
                           id->text, caller->organization.text, caller->is_internal));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox") : MIN(r, 0);
}

int sandbox_lock(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_exec(caller->api->db,
                        SQL("SELECT FROM sandboxes WHERE id = $1 AND organization_id = $2 FOR NO KEY UPDATE",
                            id->text, caller->organization.text));
        return r < 0 ? r : sandbox_load(caller, id, row);
}

int node_choose(Caller *caller, json_t **row) {
        int r = db_row(caller->api->db, row, SQL("SELECT id FROM nodes ORDER BY id LIMIT 1"));

        return r == 0 ? fail(&caller->fault, FAULT_UNAVAILABLE, "the node is still starting; try again")
                      : MIN(r, 0);
}

typedef struct Request {
        Caller *caller;
        Uuid sandbox, operation;
        const char *verb;
        const json_t *input;
        usec_t timeout;
} Request;

static int insert_sandbox(const Request *request, const json_t *spec, const char *node, Shape shape,
                          const json_t *mounts, json_t **row) {
        return db_row(
                request->caller->api->db, row,
                SQL("INSERT INTO sandboxes (id, organization_id, node_id, name, metadata, env, template, "
                    " network_policy, auto_lifecycle, requested, template_digest, manifest, default_user, vcpu, memory_mib, "
                    " disk_mib, max_processes, state_operation_id, volumes, api, lifetime, e2b_network) "
                    "VALUES ($1, $2, $3, $4::jsonb->>'name', $4->'metadata', $4->'env', $4->>'template', "
                    " nullif($4->'network_policy', 'null'), $4->'auto_lifecycle', $4->'resources', $4->>'template_digest', "
                    " $4->'manifest', $4->'manifest'->>'user', $5, $6, $7, $8, $9, $10, "
                    " coalesce($4->>'api', 'native'), $4->'lifetime', $4->'e2b_network') "
                    "RETURNING id, organization_id",
                    request->sandbox.text, request->caller->organization.text, node, spec, shape.vcpu,
                    shape.memory_mib, shape.disk_mib,
                    field_int_or(field(spec, "resources"), "max_processes", default_max_processes(shape)),
                    request->operation.text, mounts));
}

/* The sandbox keeps the manifest, so it is not harmed by what happens to its template. */
static int apply_template(Caller *caller, json_t *spec) {
        auto_json json_t *release = NULL;

        int r = template_resolve(caller, field_text(spec, "template"), &release);
        if (r >= 0 && field(release, "build_id"))
                r = db_exec(caller->api->db, SQL("SELECT FROM builds WHERE id = $1 FOR KEY SHARE",
                                                 field_text(release, "build_id")));
        if (r < 0)
                return r;

        const json_t *defaults = field(release, "defaults");
        json_object_set(field(release, "manifest"), "defaults", field(release, "defaults"));
        if (!field(spec, "network_policy"))
                json_object_set(spec, "network_policy", field(defaults, "network_policy"));
        if (field_bool(spec, "inherits_lifecycle"))
                json_object_set(spec, "auto_lifecycle", field(defaults, "auto_lifecycle"));
        return json_object_update_new(spec, json_pack("{sO sO}", "manifest", field(release, "manifest"),
                                                      "template_digest", field(release, "digest"))) < 0
                       ? -ENOMEM
                       : 0;
}

static int create(void *userdata) {
        Request *request = userdata;
        Caller *caller = request->caller;
        auto_json json_t *spec = json_copy((json_t *) request->input), *node = NULL, *mounts = NULL,
                         *row = NULL;

        int r = idempotency_claim(caller, &request->operation);
        if (r != 0)
                return r;

        r = node_choose(caller, &node);
        if (r >= 0 && !field(spec, "manifest"))
                r = apply_template(caller, spec);
        if (r >= 0 && !caller->is_internal)
                r = policy_hold_references(caller, field(spec, "network_policy"), "network_policy");
        if (r >= 0)
                r = volumes_reserve(caller, field(spec, "volumes"), &mounts);
        if (r < 0)
                return r;

        const json_t *resources = field(spec, "resources"), *manifest = field(spec, "manifest");
        Shape shape = {
                .vcpu = field_int_or(resources, "vcpu", field_int_or(manifest, "vcpu", DEFAULT_VCPU)),
                .memory_mib = field_int_or(resources, "memory_mib",
                                           field_int_or(manifest, "memory_mib", DEFAULT_MEMORY_MIB)),
                .disk_mib = MAX(field_int_or(resources, "disk_mib", DEFAULT_DISK_MIB),
                                field_int(manifest, "disk_mib")),
        };

        r = admit(caller->api->db, field_text(node, "id"), request->sandbox.text, shape, &caller->fault);
        if (r >= 0)
                r = insert_sandbox(request, spec, field_text(node, "id"), shape, mounts, &row);
        if (r >= 0)
                r = volumes_assign(caller, &request->sandbox, mounts);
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
        int r = volumes_prepare(caller, field(spec, "volumes"));

        return r < 0 ? r
                     : submit(&(Request) { .caller = caller, .sandbox = uuid_new(), .input = spec }, create,
                              ret_operation);
}

static int admit_growth(Caller *caller, const json_t *sandbox, int64_t disk_mib) {
        if (disk_mib < field_int(sandbox, "disk_mib"))
                return fail_field(&caller->fault, FAULT_INVALID, "disk_mib",
                                  "a disk can only grow, and this one has %" PRId64 " MiB",
                                  field_int(sandbox, "disk_mib"));
        return admit(caller->api->db, field_text(sandbox, "node_id"), field_text(sandbox, "id"),
                     (Shape) { .disk_mib = disk_mib }, &caller->fault);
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
        else if (streq(request->verb, "grow"))
                r = admit_growth(caller, row, field_int(request->input, "size_mib"));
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

static int await_success(Caller *caller, const Uuid *operation, json_t **row) {
        int r = operation_await(caller, operation, after(OPERATION_PATIENCE), row);

        if (r < 0 || field_is(*row, "state", "succeeded"))
                return r;
        if (!field(*row, "completed_at"))
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the operation is accepted, and has not ended yet");
        return fail(&caller->fault, field_is(*row, "error_code", "conflict") ? FAULT_CONFLICT : FAULT_RUNTIME,
                    "%s", field_text_or(*row, "error_message", "the sandbox was deleted meanwhile"));
}

int sandbox_perform(Caller *caller, const Uuid *id, const char *verb, const json_t *input) {
        auto_json json_t *row = NULL;
        Uuid operation;

        int r = sandbox_enqueue(caller, id, verb, input, &operation);
        return r < 0 ? r : await_success(caller, &operation, &row);
}

int sandbox_create_and_wait(Caller *caller, const json_t *spec, Uuid *ret_sandbox) {
        auto_json json_t *row = NULL;
        Uuid operation, sandbox;

        int r = sandbox_create(caller, spec, &operation);
        if (r >= 0)
                r = await_success(caller, &operation, &row);
        if (uuid_parse(field_text(row, "sandbox_id"), &sandbox) < 0)
                return r < 0 ? r : -EPROTO;

        if (r < 0)
                (void) sandbox_perform(&(Caller) { caller->api, caller->organization, .is_internal = true },
                                       &sandbox, "delete", NULL);
        else
                *ret_sandbox = sandbox;
        return r;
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
