/* create.c: the transaction that makes a sandbox.
 *
 * add_sandbox() is the whole of it: check the key's bounds, resolve the origin, reserve the volumes, choose a
 * node, admit the shape there, insert the row and queue a create, which the node's worker then carries out
 * (step_create()). If the node has a spare VM of the right kind, the sandbox takes that VM's ID. If that
 * spare needs nothing more, the create ends in the same commit, and the worker is not on its path at all. */
#include "lib/service/sandbox/create.h"

#include "lib/base/metrics.h"
#include "lib/model/admission.h"
#include "lib/model/egress_config.h"
#include "lib/rack/rack.h"
#include "lib/service/activity/admission.h"
#include "lib/service/network/references.h"
#include "lib/service/sandbox/capture.h"
#include "lib/service/sandbox/origin.h"
#include "lib/service/sandbox/placement.h"
#include "lib/service/sandbox/within_bounds.h"
#include "lib/service/volume/mounts.h"
#include "lib/task/stopwatch.h"

#define PLACEMENT_TRIES 3

typedef struct Creation {
        const SandboxSpec *specs; /* For a fork, only one: the changes. */
        size_t count;
        const Uuid *parent; /* Of a fork. */
        bool is_group;
        QueueOperation queue;
        size_t finished; /* How many of its creates end with the transaction. */
} Creation;

/* A sandbox whose row is about to be inserted. */
typedef struct NewSandbox {
        SandboxSpec spec; /* With its origin resolved. */
        Uuid id, node, operation;
        Creator creator;
        Shape shape;
        json_t *mounts; /* The column "volumes". */
        json_t *spare;  /* The row of spares that it has taken. */
} NewSandbox;

static void new_sandbox_done(NewSandbox *sandbox) {
        spec_done(&sandbox->spec);
        creator_done(&sandbox->creator);
        json_decref(sandbox->mounts);
        json_decref(sandbox->spare);
}

/* Only from a worker that lives, and so holds its lock: after a reboot the rows outlast their VMs. */
static int take_spare(Db *db, NewSandbox *sandbox) {
        int r = db_row(
                db, &sandbox->spare,
                SQL("DELETE FROM spares WHERE id = (SELECT id FROM spares "
                    " WHERE node_id = $1 AND template_digest = $2 AND vcpu = $3 AND memory_mib = $4 "
                    "  AND disk_mib <= $5 AND (stage = 'prestarted' OR ($6 AND stage IN ('restored', 'active'))) "
                    " ORDER BY stage = 'prestarted', disk_mib DESC, id LIMIT 1 FOR UPDATE SKIP LOCKED) "
                    "AND worker_is_alive((SELECT lock_key FROM nodes WHERE id = $1)) RETURNING *",
                    sandbox->node.text, sandbox->spec.template_digest, sandbox->shape.vcpu,
                    sandbox->shape.memory_mib, sandbox->shape.disk_mib, !sandbox->spec.skips_warm_pool));
        return r <= 0 ? r : uuid_parse(field_text(sandbox->spare, "id"), &sandbox->id);
}

/* Whether the spare's guest has all that the worker would give it. */
static bool spare_is_ready(const NewSandbox *sandbox) {
        const SandboxSpec *spec = &sandbox->spec;

        return field_is(sandbox->spare, "stage", "active") &&
               field_int(sandbox->spare, "disk_mib") == sandbox->shape.disk_mib &&
               spec->kind == SANDBOX_NATIVE && json_object_size(spec->env) == 0 &&
               !field(spec->resources, "max_processes");
}

static int insert_row(Caller *caller, const NewSandbox *sandbox) {
        const SandboxSpec *spec = &sandbox->spec;

        return db_queue(
                caller->service->db,
                SQL("INSERT INTO sandboxes (id, organization_id, node_id, api, name, metadata, env, "
                    " template, template_digest, manifest, default_user, "
                    " requested, vcpu, memory_mib, disk_mib, max_processes, volumes, "
                    " network_policy, e2b_network, auto_lifecycle, lifetime, state_operation_id, "
                    " generation, driver, kit, snapshot_id, agent_token, has_unused_tokens, owner_keys) "
                    "VALUES ($1, $2, $3, $4, $5, coalesce($6::jsonb, '{}'), coalesce($7::jsonb, '{}'), "
                    " $8, $9, $10, $10::jsonb->>'user', "
                    " coalesce($11::jsonb, '{}'), $12, $13, $14, $15, $16, "
                    " $17, $18, $19, $20, $21, "
                    " ($22::jsonb IS NOT NULL)::integer, $22->>'driver', $22->>'kit', ($22->>'snapshot_id')::uuid, "
                    " $22->>'agent_token', true, $23)",
                    sandbox->id.text, organization_of(caller), sandbox->node.text,
                    sandbox_kind_names.names[spec->kind], spec->name, spec->metadata, spec->env,
                    spec->template, spec->template_digest, spec->manifest, spec->resources,
                    sandbox->shape.vcpu, sandbox->shape.memory_mib, sandbox->shape.disk_mib,
                    field_int_or(spec->resources, "max_processes", default_max_processes(sandbox->shape)),
                    sandbox->mounts, spec->network_policy, spec->e2b_network, spec->auto_lifecycle,
                    spec->lifetime, sandbox->operation.text, sandbox->spare, sandbox->creator.owner_keys));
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

/* Returns 1 if the create has ended with it. -EALREADY if an earlier try of the transaction has committed. */
static int queue_create(Db *db, const NewSandbox *sandbox, const Uuid *group) {
        auto_json json_t *input =
                sandbox->spare ? json_pack("{so}", "spare", json_pick(sandbox->spare, "stage", "disk_mib"))
                               : NULL;

        int r = operation_queue(db, &(NewOperation) { sandbox->operation, &sandbox->id, VERB_CREATE,
                                                      REASON_REQUESTED, input, group });
        if (r <= 0)
                return r < 0 ? r : -EALREADY;
        if (!spare_is_ready(sandbox))
                return 0;

        r = db_queue(db, SQL("SELECT finish_warm_create($1, $2)", sandbox->id.text, sandbox->operation.text));
        return r < 0 ? r : 1;
}

/* Resolves the origin, within the bounds of the caller's key. */
static int resolve_spec(Caller *caller, const SandboxSpec *asked, NewSandbox *sandbox) {
        const Creator *creator = &sandbox->creator;
        SandboxSpec *spec = &sandbox->spec;

        int r = creator_lock(caller, &sandbox->creator);
        if (r >= 0)
                r = creator_check_request(caller, creator, asked);
        if (r >= 0)
                r = creator_check_template(caller, creator, spec->template);
        if (r >= 0)
                r = spec_resolve_origin(caller, spec);
        return r < 0 || !spec->checkpoint.text[0] ? r
                                                  : creator_check_template(caller, creator, spec->template);
}

static int add_sandbox(Caller *caller, Creation *creation, const SandboxSpec *given, const Uuid *group,
                       Uuid operation) {
        auto_cleanup(new_sandbox_done)
                NewSandbox sandbox = { *given, .id = uuid_new(), .operation = operation };
        const SandboxSpec *asked = creation->parent ? creation->specs : given;
        SandboxSpec *spec = &sandbox.spec;
        Db *db = caller->service->db;

        spec->owned = NULL; /* The given spec keeps what it owns. */
        int r = activity_admit_change(caller, NULL);
        if (r >= 0)
                r = resolve_spec(caller, asked, &sandbox);
        if (r >= 0 && !caller->is_internal)
                r = asked->network_policy
                            ? network_policy_hold_references(caller, spec->network_policy, "network_policy")
                            : network_policy_hold_inherited(caller, spec->network_policy);
        if (r >= 0)
                r = volumes_reserve(caller, spec->volumes, spec->node, &sandbox.mounts);
        if (r >= 0)
                r = place_sandbox(caller, spec, sandbox.mounts, &sandbox.node);
        if (r < 0)
                return r;

        r = creator_choose_shape(caller, &sandbox.creator, spec, &sandbox.shape);
        if (r >= 0)
                r = admit(db,
                          (Consumer) { sandbox.node.text, organization_of(caller), sandbox.id.text,
                                       .is_new_sandbox = true, .is_hidden = kind_is_hidden(spec->kind) },
                          sandbox.shape, &caller->fault);

        /* A capture keeps its template's digest, but is not what that template's spares hold. */
        if (r >= 0 && !caller->is_internal && !sandbox.mounts && !given->manifest &&
            !given->checkpoint.text[0])
                r = take_spare(db, &sandbox);
        if (r >= 0)
                r = insert_row(caller, &sandbox);
        if (r >= 0)
                r = volumes_assign(caller, &sandbox.id, sandbox.mounts);
        if (r >= 0 && creation->parent && spec->kind == SANDBOX_E2B)
                r = inherit_restricted_ports(db, creation->parent, &sandbox.id);
        if (r >= 0)
                r = queue_create(db, &sandbox, group);
        creation->finished += r > 0;
        return r;
}

static int queue_one(Caller *caller, const Uuid *operation, void *userdata) {
        Creation *creation = userdata;

        return add_sandbox(caller, creation, creation->specs, NULL, *operation);
}

static int queue_batch(Caller *caller, const Uuid *group, void *userdata) {
        Creation *creation = userdata;
        int r = 0;

        for (size_t i = 0; r >= 0 && i < creation->count; i++)
                r = add_sandbox(caller, creation, &creation->specs[i], group, uuid_new());
        return r;
}

/* A bounded sandbox's default policy is its key's network. A child that another key forks would have another
 * default, perhaps the whole internet, so it gets the policy that its parent has in force. */
static int keep_parents_network(Caller *caller, const Sandbox *parent, SandboxSpec *child) {
        auto_json json_t *config = NULL;
        Uuid creator = sandbox_bounded_key(parent);

        if (!creator.text[0] || streq(creator.text, caller->principal.key.text) ||
            (child->network_policy && !field(child->network_policy, "uses_default_egress")))
                return 0;

        int r = egress_config_load(caller->service->db, parent->id.text, &config);
        if (r < 0)
                return r;

        child->network_policy = spec_own(child, json_incref(field(config, "policy")));
        json_object_del(child->network_policy, "uses_default_egress");
        return 0;
}

/* One ID names the fork's operation, its capture, and the group of its children's creates. */
static int queue_fork(Caller *caller, const Uuid *id, void *userdata) {
        Creation *creation = userdata;
        auto_sandbox Sandbox parent = {};
        auto_spec SandboxSpec child = {};
        auto_json json_t *input = capture_input(id, true);
        auto_creator Creator creator = {};

        /* A change of bounds locks them before it locks sandboxes, so this does too. */
        int r = input ? creator_lock(caller, &creator) : -ENOMEM;
        if (r >= 0)
                r = capture_admit(caller, creation->parent, VERB_FORK, &parent);
        if (r >= 0 && SET_HAS(parent.queue.verbs, VERB_GROW))
                return fail(&caller->fault, FAULT_NOT_READY, "the sandbox's disk is being grown; try again");

        /* To be woken, the parent may have got another node. */
        if (r > 0)
                r = sandbox_load(caller, creation->parent, &parent);
        if (r >= 0)
                r = spec_describe_child(caller, &parent, id, creation->specs, &child);
        if (r >= 0)
                r = keep_parents_network(caller, &parent, &child);
        if (r >= 0)
                r = operation_queue(caller->service->db,
                                    &(NewOperation) { *id, creation->parent, VERB_FORK, REASON_REQUESTED,
                                                      .input = input });
        for (size_t i = 0; r >= 0 && i < creation->count; i++)
                r = add_sandbox(caller, creation, &child, id, uuid_new());
        return r;
}

static int submit(Caller *caller, Creation *creation, Uuid *ret) {
        int r = 0;

        for (size_t i = 0; r >= 0 && !creation->parent && i < creation->count; i++)
                r = volumes_prepare(caller, creation->specs[i].volumes);
        if (r < 0)
                return r;

        /* Placement takes no lock, so in a rack another create may take the chosen node's last room. */
        usec_t began = monotonic();
        for (int tries = 1;; tries++) {
                creation->finished = 0;
                r = (creation->is_group ? group_submit : operation_submit)(caller, creation->queue, creation,
                                                                           ret);
                if (tries == PLACEMENT_TRIES || !rack_own_node() || caller->fault.kind != FAULT_FULL)
                        break;
                caller->fault = (Fault) {};
        }

        for (size_t i = 0; r >= 0 && i < creation->finished; i++)
                metric_observe("space_operation_duration_seconds", "action=\"create\"", monotonic() - began);
        return r == -EALREADY ? 0 : r;
}

/* Each time that room is freed, those who wait try one after another: each passes the turn on. Organizations
 * alternate, and each one's creates are in the order that they came. */
static int submit_when_it_fits(Caller *caller, Creation *creation, const CapacityWait *wait, Uuid *ret) {
        if (!wait || wait->timeout == 0)
                return submit(caller, creation, ret);

        auto_waiter Waiter turn;
        waiter_join_in_turn(&turn, &caller->service->capacity_waiters, FOR_CAPACITY);
        for (usec_t deadline = after(wait->timeout);; caller->fault = (Fault) {}) {
                bool had_turn = turn.signalled;

                turn.signalled = false;
                int r = submit(caller, creation, ret);
                bool is_full = r < 0 && caller->fault.kind == FAULT_FULL;

                if (had_turn || (turn.signalled && !is_full))
                        waiter_signal_next(&turn);
                if (!is_full)
                        return r;

                IN_STAGE(STAGE_WORKER);
                while (!turn.signalled && !wait->is_abandoned(wait->userdata) && task_park(deadline) >= 0)
                        continue;
                if (wait->is_abandoned(wait->userdata) || monotonic() >= deadline) {
                        waiter_signal_next(&turn);
                        return r;
                }
        }
}

int sandbox_create(Caller *caller, const SandboxSpec *spec, const CapacityWait *wait, Uuid *ret_operation) {
        return submit_when_it_fits(caller, &(Creation) { spec, 1, .queue = queue_one }, wait, ret_operation);
}

int sandboxes_create(Caller *caller, const SandboxSpec *specs, size_t count, const CapacityWait *wait,
                     Uuid *ret_group) {
        return submit_when_it_fits(caller,
                                   &(Creation) { specs, count, .is_group = true, .queue = queue_batch }, wait,
                                   ret_group);
}

int sandbox_fork(Caller *caller, const Uuid *parent, size_t count, const SandboxSpec *changes,
                 const CapacityWait *wait, Uuid *ret_operation) {
        return submit_when_it_fits(
                caller, &(Creation) { changes, count, parent, .is_group = true, .queue = queue_fork }, wait,
                ret_operation);
}

int sandbox_await_create(Caller *caller, const Uuid *operation_id, Uuid *ret_sandbox) {
        auto_operation Operation operation = {};

        int r = operation_await_success(caller, operation_id, &operation);
        if (!operation.sandbox.text[0])
                return r < 0 ? r : -EPROTO;
        if (r >= 0) {
                *ret_sandbox = operation.sandbox;
                return 0;
        }

        Caller node = internal_caller(caller);
        (void) sandbox_perform(&node, &operation.sandbox, VERB_DELETE, NULL);
        return r;
}

int sandbox_create_and_wait(Caller *caller, const SandboxSpec *spec, Uuid *ret_sandbox) {
        Uuid operation;

        int r = sandbox_create(caller, spec, NULL, &operation);
        return r < 0 ? r : sandbox_await_create(caller, &operation, ret_sandbox);
}
