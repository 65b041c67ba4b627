/* create.c: see create.h. */
#include "lib/service/sandbox/create.h"

#include "lib/base/metrics.h"
#include "lib/rack/rack.h"
#include "lib/service/network/egress.h"
#include "lib/service/sandbox/capture.h"
#include "lib/service/sandbox/checkpoints.h"
#include "lib/service/sandbox/placement.h"
#include "lib/service/template/templates.h"
#include "lib/service/volume/volumes.h"

#define INHERITED_ENTRIES_MAX 1024 /* Or each fork of a fork could add more. */
#define PLACEMENT_TRIES 3

typedef struct Creation {
        Caller *caller;
        const json_t *input;
        Uuid id; /* Of the operation, or of the group. */
        const Uuid *parent;
        int64_t count;
        int64_t finished; /* How many of its creates end with the transaction. */
} Creation;

/* The sandbox keeps the manifest, so it is not harmed by what happens to its template. */
static int apply_template(Caller *caller, json_t *spec) {
        auto_json json_t *release = NULL;

        int r = template_resolve(caller, field_text(spec, "template"), &release);
        if (r >= 0 && field(release, "build_id"))
                r = db_queue(caller->service->db, SQL("SELECT FROM builds WHERE id = $1 FOR KEY SHARE",
                                                      field_text(release, "build_id")));
        if (r < 0)
                return r;

        /* As in E2B, a snapshot's variables stand in for those of a create that gives none. They become the
         * sandbox's own, so they show as such, and its copies do not get them unasked. */
        json_t *source_env = field(field(release, "manifest"), "source_env");
        if (source_env && field_is(spec, "api", "e2b") && json_object_size(field(spec, "env")) == 0)
                json_object_set(spec, "env", source_env);
        json_object_del(field(release, "manifest"), "source_env");

        json_object_set(field(release, "manifest"), "defaults", field(release, "defaults"));
        return json_object_update_new(spec, json_pack("{sO sO}", "manifest", field(release, "manifest"),
                                                      "template_digest", field(release, "digest"))) < 0
                       ? -ENOMEM
                       : 0;
}

/* The part of a spec that makes a sandbox from a capture of that row of sandboxes. */
static json_t *origin_in_capture(const json_t *sandbox, const Uuid *capture, bool with_memory) {
        json_t *manifest = manifest_of_capture(sandbox, capture, with_memory);

        json_object_set(manifest, "defaults", field(field(sandbox, "manifest"), "defaults"));
        return json_merge(json_pick(sandbox, "template", "template_digest"),
                          json_pack("{so}", "manifest", manifest));
}

static int apply_checkpoint(Caller *caller, json_t *spec) {
        auto_json json_t *checkpoint = NULL, *source = NULL;
        Uuid id, sandbox;

        int r = checkpoint_hold(caller, NULL, field_text(spec, "snapshot_id"), &checkpoint);
        if (r >= 0)
                r = uuid_parse(field_text(checkpoint, "id"), &id);
        if (r >= 0)
                r = uuid_parse(field_text(checkpoint, "sandbox_id"), &sandbox);
        if (r >= 0)
                r = sandbox_load(caller, &sandbox, &source);
        if (r < 0)
                return r;

        json_object_update(source, field(checkpoint, "shape"));
        return json_object_update_new(
                       spec, origin_in_capture(source, &id, field_is(checkpoint, "type", "full"))) < 0
                       ? -ENOMEM
                       : 0;
}

static int apply_origin(Caller *caller, json_t *spec) {
        if (field(spec, "manifest"))
                return 0;

        int r = field(spec, "snapshot_id") ? apply_checkpoint(caller, spec) : apply_template(caller, spec);
        const json_t *defaults = field(field(spec, "manifest"), "defaults");

        if (!field(spec, "network_policy"))
                json_object_set(spec, "network_policy", field(defaults, "network_policy"));
        if (field_bool(spec, "inherits_lifecycle"))
                json_object_set(spec, "auto_lifecycle", field(defaults, "auto_lifecycle"));
        return r;
}

/* Only from a worker that lives, and so holds its lock: after a reboot the rows outlast their VMs. */
static int take_spare(Db *db, const char *node, const json_t *spec, Shape shape, json_t **row) {
        return db_row(
                db, row,
                SQL("DELETE FROM spares WHERE id = (SELECT id FROM spares "
                    " WHERE node_id = $1 AND template_digest = $2 AND vcpu = $3 AND memory_mib = $4 AND disk_mib <= $5 "
                    "  AND (stage = 'prestarted' OR ($6 AND stage IN ('restored', 'active'))) "
                    " ORDER BY stage = 'prestarted', disk_mib DESC, id LIMIT 1 FOR UPDATE SKIP LOCKED) "
                    "AND NOT pg_try_advisory_xact_lock_shared(1, (SELECT lock_key FROM nodes WHERE id = $1)) RETURNING *",
                    node, field_text(spec, "template_digest"), shape.vcpu, shape.memory_mib, shape.disk_mib,
                    !json_is_false(field(spec, "use_warm_pool"))));
}

/* Whether the guest has all that an activation would give it. */
static bool is_ready_as_it_is(const json_t *spare, const json_t *spec, Shape shape) {
        return field_is(spare, "stage", "active") && field_int(spare, "disk_mib") == shape.disk_mib &&
               !field(spec, "api") && json_object_size(field(spec, "env")) == 0 &&
               !field(field(spec, "resources"), "max_processes");
}

static int insert_row(Caller *caller, const json_t *spec, const char *id, const char *node, Shape shape,
                      const json_t *mounts, const json_t *spare, const Uuid *operation) {
        return db_queue(
                caller->service->db,
                SQL("INSERT INTO sandboxes (id, organization_id, node_id, name, metadata, env, template, "
                    " network_policy, auto_lifecycle, requested, template_digest, manifest, default_user, vcpu, memory_mib, "
                    " disk_mib, max_processes, state_operation_id, volumes, api, lifetime, e2b_network, "
                    " generation, driver, kit, snapshot_id, agent_token, has_unused_tokens) "
                    "VALUES ($1, $2, $3, $4::jsonb->>'name', $4->'metadata', $4->'env', $4->>'template', "
                    " nullif($4->'network_policy', 'null'), $4->'auto_lifecycle', $4->'resources', $4->>'template_digest', "
                    " $4->'manifest', $4->'manifest'->>'user', $5, $6, $7, $8, $9, $10, "
                    " coalesce($4->>'api', 'native'), $4->'lifetime', $4->'e2b_network', "
                    " ($11::jsonb IS NOT NULL)::integer, $11->>'driver', $11->>'kit', ($11->>'snapshot_id')::uuid, $11->>'agent_token', true)",
                    id, organization_of(caller), node, spec, shape.vcpu, shape.memory_mib, shape.disk_mib,
                    field_int_or(field(spec, "resources"), "max_processes", default_max_processes(shape)),
                    operation->text, mounts, spare));
}

/* An E2B sandbox's ports are public unless a row says otherwise, and a fork's child runs its parent's
 * servers. */
static int inherit_restricted_ports(Db *db, const Uuid *parent, const Uuid *child) {
        return db_queue(
                db, SQL("INSERT INTO port_exposures (sandbox_id, port, visibility, desired_state, keep_host) "
                        "SELECT $2, port, visibility, desired_state, keep_host FROM port_exposures "
                        "WHERE sandbox_id = $1 AND (desired_state, visibility) <> ('open', 'public')",
                        parent->text, child->text));
}

/* Inside a transaction. -EALREADY if an earlier try of it has committed. */
static int add_sandbox(Creation *creation, const json_t *given, const Uuid *group, const Uuid *operation) {
        Caller *caller = creation->caller;
        Db *db = caller->service->db;
        auto_json json_t *spec = json_copy((json_t *) given), *mounts = NULL, *spare = NULL;
        Uuid id = uuid_new(), node;

        int r = spec ? apply_origin(caller, spec) : -ENOMEM;
        if (r >= 0 && !caller->is_internal)
                r = field(creation->parent ? creation->input : given, "network_policy")
                            ? network_policy_hold_references(caller, field(spec, "network_policy"), "network_policy")
                            : network_policy_hold_inherited(caller, field(spec, "network_policy"));
        if (r >= 0)
                r = volumes_reserve(caller, field(spec, "volumes"), field_text(spec, "node_id"), &mounts);
        if (r >= 0)
                r = place_sandbox(caller, spec, mounts, &node);
        if (r < 0)
                return r;

        /* A capture keeps its template's digest, and is not what that template's spares hold. */
        bool may_take_spare =
                !caller->is_internal && !mounts && !field(given, "manifest") && !field(given, "snapshot_id");
        Shape shape = shape_wanted(field(spec, "resources"), field(spec, "manifest"));

        r = admit(db,
                  (Consumer) { node.text, organization_of(caller), id.text, .is_new_sandbox = true,
                               .is_hidden = sandbox_is_hidden(spec) },
                  shape, &caller->fault);
        if (r >= 0 && may_take_spare)
                r = take_spare(db, node.text, spec, shape, &spare);
        if (spare)
                r = uuid_parse(field_text(spare, "id"), &id);
        if (r >= 0)
                r = insert_row(caller, spec, id.text, node.text, shape, mounts, spare, operation);
        if (r >= 0)
                r = volumes_assign(caller, &id, mounts);
        if (r >= 0 && creation->parent && field_is(spec, "api", "e2b"))
                r = inherit_restricted_ports(db, creation->parent, &id);
        if (r < 0)
                return r;

        auto_json json_t *row = json_pack("{ss ss}", "id", id.text, "organization_id",
                                          organization_of(caller)),
                         *input = spare ? json_pack("{so}", "spare", json_pick(spare, "stage", "disk_mib"))
                                        : NULL;
        r = operation_enqueue_in(db, group, operation, row, "create", "requested", input);
        if (r <= 0 || !is_ready_as_it_is(spare, spec, shape))
                return r == 0 ? -EALREADY : r;

        creation->finished++;
        return db_queue(db, SQL("SELECT finish_warm_create($1, $2)", id.text, operation->text));
}

static int add_to_group(Creation *creation, const json_t *spec) {
        Uuid operation = uuid_new();

        return add_sandbox(creation, spec, &creation->id, &operation);
}

static int submit(Creation *creation, int (*body)(void *creation), Uuid *ret) {
        usec_t began = monotonic();

        creation->id = uuid_new();
        int r = db_transact(creation->caller->service->db, body, creation);

        /* Another create may have taken the chosen node's last room. */
        for (int tries = 1;
             tries < PLACEMENT_TRIES && rack_own_node() && creation->caller->fault.kind == FAULT_FULL;
             tries++) {
                creation->caller->fault = (Fault) {};
                creation->finished = 0;
                r = db_transact(creation->caller->service->db, body, creation);
        }
        for (int64_t i = 0; r >= 0 && i < creation->finished; i++)
                metric_observe("space_operation_duration_seconds", "action=\"create\"", monotonic() - began);

        *ret = creation->id;
        return r == -EALREADY ? 0 : MIN(r, 0);
}

static int create_one(void *userdata) {
        Creation *creation = userdata;

        int r = idempotency_claim(creation->caller, &creation->id);
        return r != 0 ? r : add_sandbox(creation, creation->input, NULL, &creation->id);
}

int sandbox_create(Caller *caller, const json_t *spec, Uuid *ret_operation) {
        int r = volumes_prepare(caller, field(spec, "volumes"));

        return r < 0 ? r : submit(&(Creation) { .caller = caller, .input = spec }, create_one, ret_operation);
}

static int create_each(void *userdata) {
        Creation *creation = userdata;

        int r = group_claim(creation->caller, &creation->id);
        if (r != 0)
                return r;

        for_each_item(spec, creation->input)
                r = r < 0 ? r : add_to_group(creation, spec);
        return r;
}

int sandboxes_create(Caller *caller, const json_t *specs, Uuid *ret_group) {
        int r = 0;

        for_each_item(spec, specs)
                r = r < 0 ? r : volumes_prepare(caller, field(spec, "volumes"));
        return r < 0 ? r : submit(&(Creation) { .caller = caller, .input = specs }, create_each, ret_group);
}

static int describe_child(const Creation *creation, const json_t *parent, json_t **ret) {
        static const char *const maps[] = { "env", "metadata" };
        auto_json json_t *spec =
                json_merge(json_pick(parent, "api", "network_policy", "auto_lifecycle", "node_id"),
                           json_merge(origin_in_capture(parent, &creation->id, true),
                                      json_pack("{so sO* sO*}", "resources",
                                                json_pick(parent, "disk_mib", "max_processes"), "lifetime",
                                                field(parent, "lifetime"), "e2b_network",
                                                field(parent, "e2b_network"))));

        if (json_object_update(spec, (json_t *) creation->input) < 0)
                return -ENOMEM;
        for (size_t i = 0; i < ELEMENTSOF(maps); i++) {
                json_t *map = json_copy(field(parent, maps[i]));

                json_object_update(map, field(creation->input, maps[i]));
                if (json_object_set_new(spec, maps[i], map) < 0)
                        return -ENOMEM;
                if (json_object_size(map) > INHERITED_ENTRIES_MAX ||
                    json_dumpb(map, NULL, 0, JSON_COMPACT) > MIB / 2)
                        return fail_field(&creation->caller->fault, FAULT_INVALID, maps[i],
                                          "with the parent's, %s would have over %d entries or 512 KiB",
                                          maps[i], INHERITED_ENTRIES_MAX);
        }
        *ret = TAKE_PTR(spec);
        return 0;
}

static int fork_parent(void *userdata) {
        Creation *creation = userdata;
        Caller *caller = creation->caller;
        auto_json json_t *parent = NULL, *spec = NULL,
                         *input = json_pack("{ss sb}", "capture", creation->id.text, "with_memory", true);

        int r = group_claim(caller, &creation->id);
        if (r != 0)
                return r;

        r = capture_admit(caller, creation->parent, "fork", &parent);
        if (r >= 0 && array_has_text(field(parent, "pending"), "grow"))
                return fail(&caller->fault, FAULT_NOT_READY, "the sandbox's disk is being grown; try again");

        /* To be woken, it may have got another node. */
        if (r > 0)
                r = sandbox_load(caller, creation->parent, &parent);
        if (r >= 0)
                r = describe_child(creation, parent, &spec);
        if (r >= 0)
                r = operation_enqueue(caller->service->db, &creation->id, parent, "fork", "requested", input);
        for (int64_t i = 0; r >= 0 && i < creation->count; i++)
                r = add_to_group(creation, spec);
        return r;
}

int sandbox_fork(Caller *caller, const Uuid *parent, int64_t count, const json_t *changes,
                 Uuid *ret_operation) {
        return submit(&(Creation) { .caller = caller, .input = changes, .parent = parent, .count = count },
                      fork_parent, ret_operation);
}

int sandbox_await_create(Caller *caller, const Uuid *operation, Uuid *ret_sandbox) {
        auto_json json_t *row = NULL;
        Uuid sandbox;

        int r = operation_await_success(caller, operation, &row);
        if (uuid_parse(field_text(row, "sandbox_id"), &sandbox) < 0)
                return r < 0 ? r : -EPROTO;

        if (r < 0)
                (void) sandbox_perform(&(Caller) { caller->service,
                                                   .principal.organization = caller->principal.organization,
                                                   .is_internal = true },
                                       &sandbox, "delete", NULL);
        else
                *ret_sandbox = sandbox;
        return r;
}

int sandbox_create_and_wait(Caller *caller, const json_t *spec, Uuid *ret_sandbox) {
        Uuid operation;

        int r = sandbox_create(caller, spec, &operation);
        return r < 0 ? r : sandbox_await_create(caller, &operation, ret_sandbox);
}
