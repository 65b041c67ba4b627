/* create.c: the transaction that makes a sandbox.
 *
 * add_sandbox() is the whole of it: check the key's bounds, resolve the origin, reserve the volumes, choose a
 * node, admit the shape there, insert the row and queue a create, which the node's worker then carries out
 * (step_create()). src/schema/creates.sql says how it takes a spare VM. A single create tries quick_create()
 * first, which does the same in one statement if nothing is unusual. */
#include "lib/service/sandbox/create.h"

#include "lib/base/metrics.h"
#include "lib/model/admission.h"
#include "lib/model/egress_config.h"
#include "lib/rack/rack.h"
#include "lib/service/access/tokens.h"
#include "lib/service/activity/admission.h"
#include "lib/service/network/references.h"
#include "lib/service/sandbox/capture.h"
#include "lib/service/sandbox/new_sandbox.h"
#include "lib/service/sandbox/origin.h"
#include "lib/service/sandbox/placement.h"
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

/* Gives the sandbox the ID that it has got, which is its spare's if it has one. Returns 1 if the create has
 * ended with that, and -EALREADY if an earlier try of the transaction has committed. */
static int insert_rows(Caller *caller, NewSandbox *sandbox, const Uuid *group, bool may_take_spare) {
        auto_json json_t *document = new_sandbox_to_json(caller, sandbox);
        auto_operation Operation operation = {};
        if (!document)
                return -ENOMEM;

        int r = operation_fetch(
                caller->service->db, &operation,
                SQL("SELECT * FROM add_sandbox(jsonb_populate_record(NULL::sandboxes, $1), $2, $3, $4) "
                    "WHERE NOT EXISTS (SELECT FROM operations WHERE id = $5)",
                    document, uuid_or_null(group), may_take_spare ? spare_stages_for(&sandbox->spec) : "{}",
                    spec_needs_activation(&sandbox->spec), sandbox->operation.text));
        if (r <= 0)
                return r < 0 ? r : -EALREADY;

        sandbox->id = operation.sandbox;
        return operation_has_ended(&operation);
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
        auto_new_sandbox NewSandbox sandbox = new_sandbox_begin(given, operation);
        const SandboxSpec *asked = creation->parent ? creation->specs : given;
        SandboxSpec *spec = &sandbox.spec;
        Db *db = caller->service->db;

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

        /* An import has empty slots, for the scratch volumes that it is given as it runs. */
        if (spec->kind == SANDBOX_IMPORT)
                sandbox.mounts = json_array();

        r = creator_choose_shape(caller, &sandbox.creator, spec, &sandbox.shape);
        if (r >= 0)
                r = admit(db,
                          (Consumer) { sandbox.node.text, organization_of(caller), sandbox.id.text,
                                       .is_new_sandbox = true, .is_hidden = kind_is_hidden(spec->kind) },
                          sandbox.shape, &caller->fault);

        /* A capture keeps its template's digest, but is not what that template's spares hold. */
        bool may_take_spare =
                !caller->is_internal && !sandbox.mounts && !given->manifest && !given->checkpoint.text[0];
        if (r >= 0)
                r = insert_rows(caller, &sandbox, group, may_take_spare);
        creation->finished += r > 0;
        if (r >= 0)
                r = volumes_assign(caller, &sandbox.id, sandbox.mounts);
        if (r >= 0 && creation->parent && spec->kind == SANDBOX_E2B)
                r = inherit_restricted_ports(db, creation->parent, &sandbox.id);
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

static void observe_finished_create(usec_t began) {
        metric_observe("space_operation_duration_seconds", "action=\"create\"", monotonic() - began);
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
                observe_finished_create(began);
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
                bool had_turn = atomic_exchange(&turn.signalled, false);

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

int sandbox_create(Caller *caller, const SandboxSpec *spec, const CapacityWait *wait, Operation *operation) {
        usec_t began = monotonic();

        int r = quick_create(caller, spec, operation);
        if (r > 0 && operation_has_ended(operation))
                observe_finished_create(began);
        if (r != 0)
                return MIN(r, 0);

        operation_done(operation);
        return submit_when_it_fits(caller, &(Creation) { spec, 1, .queue = queue_one }, wait, &operation->id);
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

int sandbox_token_of_create(Caller *caller, const Operation *operation, json_t **ret) {
        const char *sealed = field_text(operation->row, "sealed_token");

        return sealed ? token_unseal(caller, sealed, ret) : 0;
}

int sandbox_await_create(Caller *caller, Operation *operation, Uuid *ret_sandbox) {
        int r = operation_await_success(caller, &operation->id, operation);
        if (!operation->sandbox.text[0])
                return r < 0 ? r : -EPROTO;
        if (r >= 0) {
                *ret_sandbox = operation->sandbox;
                return 0;
        }

        Caller node = internal_caller(caller);
        (void) sandbox_perform(&node, &operation->sandbox, VERB_DELETE, NULL);
        return r;
}

int sandbox_create_and_wait(Caller *caller, const SandboxSpec *spec, Uuid *ret_sandbox) {
        auto_operation Operation operation = {};

        int r = sandbox_create(caller, spec, NULL, &operation);
        return r < 0 ? r : sandbox_await_create(caller, &operation, ret_sandbox);
}
