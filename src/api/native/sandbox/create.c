/* create.c: the routes that make sandboxes: one, a batch, or a fork's children. And the batch that deletes
 * them. */
#include "lib/service/sandbox/create.h"

#include "api/native/handlers.h"
#include "lib/model/idle_policy.h"
#include "lib/service/network/network_policy.h"
#include "lib/task/stopwatch.h"

#define TIMEOUT_MAX (10 * MINUTE)

static int resolve_lifecycle(json_t *body, Fault *fault) {
        const char *timeout_text = field_text(body, "idle_timeout");
        usec_t timeout;

        if (field(body, "idle_action") && !timeout_text)
                return fail_field(fault, FAULT_INVALID, "idle_action", "idle_action needs an idle_timeout");
        if (timeout_text && field(body, "auto_lifecycle"))
                return fail_field(fault, FAULT_INVALID, "idle_timeout",
                                  "give idle_timeout or auto_lifecycle, not both");
        if (field(body, "auto_lifecycle"))
                return idle_policy_check(field(body, "auto_lifecycle"), fault);
        if (timeout_text && idle_policy_parse_time(timeout_text, "idle_timeout", &timeout, fault) < 0)
                return FAULTED;

        json_object_set_new(body, "inherits_lifecycle", json_boolean(!timeout_text));
        json_t *policy =
                timeout_text ? idle_policy_from_shorthand(timeout, field_text_or(body, "idle_action", "suspend"))
                             : idle_policy_default();
        return json_object_set_new(body, "auto_lifecycle", policy) < 0 ? -ENOMEM : 0;
}

static int take_origin(json_t *spec, Fault *fault) {
        Uuid id;

        if (!field(spec, "template") && !field(spec, "snapshot_id"))
                return fail_field(fault, FAULT_SHAPE, "template",
                                  "template is required, unless there is a snapshot_id");
        if (!field(spec, "snapshot_id"))
                return 0;
        if (field(spec, "template"))
                return fail_field(fault, FAULT_INVALID, "snapshot_id",
                                  "give template or snapshot_id, not both");

        int r = id_parse(CHECKPOINT_PREFIX, field_text(spec, "snapshot_id"), "snapshot_id", &id, fault);
        return r < 0 ? r : json_object_set_new(spec, "snapshot_id", json_string(id.text)) < 0 ? -ENOMEM : 0;
}

/* Appends the spec that a CreateSandbox stands for. */
static int add_spec(json_t *specs, json_t *body, Caller *caller) {
        Fault *fault = &caller->fault;
        auto_json json_t *spec = json_merge(json_pack("{s{} s{} s{}}", "env", "metadata", "resources"),
                                            json_incref(body)),
                         *volumes = NULL;

        if (field(body, "node_id") && !caller->principal.is_admin)
                return fail_field(fault, FAULT_FORBIDDEN, "node_id", "only an admin key can choose the node");

        int r = spec ? take_origin(spec, fault) : -ENOMEM;
        if (r >= 0)
                r = resolve_lifecycle(spec, fault);
        if (r >= 0 && field(spec, "network_policy"))
                r = network_policy_normalize(field(spec, "network_policy"), fault);
        if (r >= 0)
                r = take_volume_mounts(field(spec, "volume_mounts"), &volumes, fault);
        if (r < 0)
                return r;
        return json_object_set(spec, "volumes", volumes) < 0 || json_array_append(specs, spec) < 0 ? -ENOMEM
                                                                                                   : 0;
}

typedef int (*Submit)(Call *call, const json_t *input, Uuid *ret);

/* Those who wait try in the order that they came, each time that room is freed. */
static int submit_when_it_fits(Call *call, Submit submit, const json_t *input, Uuid *ret) {
        const char *text = field_text(call->body, "wait_for_capacity");
        Fault *fault = &call->caller.fault;
        usec_t timeout;

        if (!text)
                return submit(call, input, ret);
        if (duration_parse(text, &timeout) < 0 || timeout > TIMEOUT_MAX)
                return fail_field(fault, FAULT_INVALID, "wait_for_capacity",
                                  "wait_for_capacity must be a duration such as 30s, of at most 10m");

        auto_waiter Waiter turn;
        waiter_join(&turn, &call->caller.service->capacity_waiters, FOR_CAPACITY);
        for (usec_t deadline = after(timeout);; *fault = (Fault) {}) {
                bool was_turn = turn.signalled;

                turn.signalled = false;
                int r = submit(call, input, ret);
                bool is_full = r < 0 && fault->kind == FAULT_FULL;

                if (was_turn || (turn.signalled && !is_full))
                        waiter_signal_next(&turn);
                if (!is_full)
                        return r;

                IN_STAGE(STAGE_WORKER);
                http_watch_client(call->http);
                while (!turn.signalled && !http_client_gone(call->http) && task_park(deadline) >= 0)
                        continue;
                if (http_client_gone(call->http) || monotonic() >= deadline) {
                        waiter_signal_next(&turn);
                        return r;
                }
        }
}

static int submit_one(Call *call, const json_t *specs, Uuid *ret) {
        return sandbox_create(&call->caller, json_array_get(specs, 0), ret);
}

int handle_create_sandbox(Call *call) {
        auto_json json_t *specs = json_array();
        Uuid operation;

        int r = add_spec(specs, call->body, &call->caller);
        if (r >= 0)
                r = submit_when_it_fits(call, submit_one, specs, &operation);
        return r < 0 ? r : reply_with_handle(call, &operation);
}

static int submit_batch(Call *call, const json_t *specs, Uuid *ret) {
        return sandboxes_create(&call->caller, specs, ret);
}

int handle_create_sandboxes(Call *call) {
        auto_json json_t *specs = json_array(), *results = NULL;
        Fault *fault = &call->caller.fault;
        Uuid group;

        for_each_item(body, field(call->body, "sandboxes")) {
                if (field(body, "wait_for_capacity"))
                        return fail_field(fault, FAULT_INVALID, "wait_for_capacity",
                                          "a batch waits as a whole: put wait_for_capacity beside sandboxes");
                if (add_spec(specs, body, &call->caller) < 0) {
                        fault_ensure(fault, -ENOMEM);
                        fault_add_detail(fault, "index", FORMAT("%zu", json_array_size(specs)));
                        return FAULTED;
                }
        }

        int r = submit_when_it_fits(call, submit_batch, specs, &group);
        if (r >= 0)
                r = await_handles(call, &group, handle_deadline(call), &results);
        return r < 0 ? r : call_reply(call, json_pack("{sO}", "results", results));
}

static int submit_fork(Call *call, const json_t *changes, Uuid *ret) {
        return sandbox_fork(&call->caller, &call->sandbox, field_int_or(call->body, "count", 1), changes,
                            ret);
}

int handle_fork_sandbox(Call *call) {
        auto_json json_t *changes = json_copy(call->body), *handle = NULL, *results = NULL;
        Fault *fault = &call->caller.fault;
        Uuid operation;

        int r = field(changes, "auto_lifecycle") || field(changes, "idle_timeout") ||
                                field(changes, "idle_action")
                        ? resolve_lifecycle(changes, fault)
                        : 0;
        if (r >= 0 && field(changes, "network_policy"))
                r = network_policy_normalize(field(changes, "network_policy"), fault);
        if (r >= 0)
                r = submit_when_it_fits(call, submit_fork, changes, &operation);

        usec_t deadline = handle_deadline(call);
        if (r >= 0)
                r = await_handle(call, &operation, deadline, &handle);
        if (r >= 0)
                r = await_handles(call, &operation, deadline, &results);
        return r < 0 ? r
                     : call_reply(call, json_merge(TAKE_PTR(handle), json_pack("{sO}", "results", results)));
}

static json_t *result_for(const json_t *handles, const char *sandbox) {
        Fault missing = {};

        for_each_item(handle, handles)
                if (strcasecmp(field_text(handle, "sandbox_id"), sandbox) == 0)
                        return json_incref(handle);

        fault_set(&missing, FAULT_NOT_FOUND, "there is no such sandbox");
        return json_pack("{ss so}", "sandbox_id", sandbox, "error",
                         fault_to_json(&missing, fault_code(&missing)));
}

int handle_delete_sandboxes(Call *call) {
        auto_json json_t *ids = json_array(), *handles = NULL, *results = json_array();
        Uuid id, group;

        for_each_text(text, field(call->body, "sandbox_ids")) {
                if (id_parse("sbx_", text, "sandbox_ids", &id, &call->caller.fault) < 0)
                        return FAULTED;
                if (!array_has_text(ids, id.text) && json_array_append_new(ids, json_string(id.text)) < 0)
                        return -ENOMEM;
        }

        int r = sandboxes_delete(&call->caller, ids, &group);
        if (r >= 0)
                r = await_handles(call, &group, handle_deadline(call), &handles);
        if (r < 0)
                return r;

        for_each_text(text, field(call->body, "sandbox_ids"))
                json_array_append_new(results, result_for(handles, text));
        return call_reply(call, json_pack("{sO}", "results", results));
}
