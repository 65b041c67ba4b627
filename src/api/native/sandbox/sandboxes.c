/* sandboxes.c: the routes that read and change sandboxes. */
#include <inttypes.h>

#include "api/native/page.h"
#include "api/native/sandbox/handlers.h"
#include "lib/host/jail.h"
#include "lib/model/idle_policy.h"
#include "lib/service/account/oversight.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/sandbox/listing.h"
#include "lib/task/offload.h"

static json_t *next_event_time(const Sandbox *sandbox) {
        return time_to_json(idle_next_event(sandbox, false, 0).at);
}

static json_t *idle_timeout_of(const Sandbox *sandbox) {
        usec_t timeout;

        if (duration_parse(field_text(idle_policy_single_stage(sandbox->auto_lifecycle), "at"), &timeout) < 0)
                return json_null();
        return json_sprintf("%" PRId64 "s", timeout / SEC);
}

static json_t *condition(const char *type, bool status, const char *reason, const char *message) {
        return json_pack("{ss ss ss ss}", "condition_type", type, "status", status ? "true" : "false",
                         "reason", reason, "message", message);
}

static json_t *render_readiness(const Sandbox *sandbox, bool is_cut_off) {
        bool is_running = sandbox->state == STATE_RUNNING;

        if (is_cut_off && is_running)
                return condition("ready", false, "node_lost",
                                 "its node does not answer; it may still be running there");
        if (sandbox_is_held(sandbox))
                return condition("ready", false, HELD_REASON, HELD_MESSAGE);
        return condition("ready", is_running, state_name(sandbox->state), sandbox->state_message);
}

static json_t *render_conditions(const Sandbox *sandbox) {
        const json_t *rack = sandbox_in_rack(sandbox);
        const char *node = field_text(rack, "node_state");
        bool is_cut_off = STR_IN_SET(node, "lost", "fenced"), is_stored = field_bool(rack, "is_stored");

        /* clang-format off */
        return json_pack("[oo o*o*]",
                render_readiness(sandbox, is_cut_off),
                condition("network_ready", true, "placed", "its network policy is enforced"),
                rack ? condition("node_ready", !is_cut_off, node, FORMAT("its node is %s", node)) : NULL,
                rack ? condition("stored", is_stored, is_stored ? "stored" : "not_stored",
                                 is_stored ? "the store has all of it" : "only its node has all of it") : NULL);
        /* clang-format on */
}

static json_t *render_sandbox(const Sandbox *sandbox) {
        bool is_held = sandbox_is_held(sandbox);
        Uuid key = sandbox_bounded_key(sandbox);

        /* clang-format off */
        return json_pack("{so so ss? sO ss ss ss ss? so ss ss+ ss? ss so so so sO? so so ss? so? sO? so so so so}",
                "id", id_to_json("sbx_", sandbox->id.text),
                "organization_id", id_to_json("org_", sandbox->organization.text),
                "name", sandbox->name,
                "metadata", sandbox->metadata,
                "state", state_name(sandbox->state),
                "state_reason", is_held ? HELD_REASON : sandbox->state_reason,
                "state_message", is_held ? HELD_MESSAGE : sandbox->state_message,
                "failure_code", sandbox->state == STATE_FAILED ? "runtime_failure" : NULL,
                "conditions", render_conditions(sandbox),
                "template", sandbox->template,
                "template_digest", "sha256:", sandbox->template_digest,
                "driver", sandbox->driver,
                "node_id", sandbox->node.text,
                "resources", json_pick(sandbox->requested, "vcpu", "memory_mib", "disk_mib"),
                "allocated", json_merge(shape_to_json(sandbox->shape),
                                        json_pack("{sI}", "max_processes", (json_int_t) sandbox->max_processes)),
                "volume_mounts", render_volume_mounts(sandbox),
                "auto_lifecycle", sandbox->auto_lifecycle,
                "expires_at", next_event_time(sandbox),
                "idle_timeout", idle_timeout_of(sandbox),
                "idle_action", field_text(idle_policy_single_stage(sandbox->auto_lifecycle), "action"),
                "periodic_snapshots", render_checkpoint_policy(sandbox->checkpoint_policy),
                "last_stored_at", field(sandbox_in_rack(sandbox), "last_stored_at"),
                "bounded_key_id", id_to_json("key_", uuid_or_null(&key)),
                "delete_at", time_to_json(sandbox_delete_at(sandbox)),
                "created_at", time_to_json(sandbox->created_at),
                "updated_at", time_to_json(sandbox->updated_at));
        /* clang-format on */
}

static json_t *render_listed(const json_t *row) {
        auto_sandbox Sandbox sandbox = {};

        return sandbox_decode(row, &sandbox) < 0 ? NULL : render_sandbox(&sandbox);
}

static int list_for_operator(Call *call) {
        const char *named = http_query(call->http, "organization_id");
        auto_page PageRows page = {};
        Uuid organization = {};
        PageRequest request;

        int r = named ? id_parse("org_", named, "organization_id", &organization, &call->caller.fault) : 0;
        if (r >= 0)
                r = page_begin(call, BY_ID, &request);
        if (r >= 0)
                r = oversight_list_sandboxes(&call->caller, &organization, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_listed);
}

int handle_list_sandboxes(Call *call) {
        if (call->caller.manages_shared)
                return list_for_operator(call);
        return page_serve(call, BY_ID, sandboxes_list, render_listed);
}

int handle_get_sandbox(Call *call) {
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_describe(&call->caller, &call->sandbox, &sandbox);
        return r < 0 ? r : call_reply(call, render_sandbox(&sandbox));
}

static int enqueue(Call *call, Verb verb, const json_t *input) {
        Uuid operation;
        int r = sandbox_enqueue(&call->caller, &call->sandbox, verb, input, &operation);
        return r < 0 ? r : reply_with_handle(call, &operation);
}

/* Replaces {"mode": ..., "policy": ...} by the policy, or by the template's. Consumes that one. Returns 1 if
 * the request gave a policy, which is then still to be checked. */
static int unwrap_policy(json_t *changes, const char *name, json_t *template_default, Fault *fault) {
        auto_json json_t *inherited = template_default;
        const json_t *patch = field(changes, name);
        if (!patch)
                return 0;

        bool given = field_is(patch, "mode", "set");
        if (given && !field(patch, "policy"))
                return fail_field(fault, FAULT_SHAPE, FORMAT("%s.policy", name),
                                  "%s.policy is required with mode set", name);
        return json_object_set(changes, name, given ? field(patch, "policy") : inherited) < 0 ? -ENOMEM
                                                                                              : given;
}

int handle_update_sandbox(Call *call) {
        static const char *const fixed[] = { "disk_mib", "max_processes" };
        Fault *fault = &call->caller.fault;
        json_t *changes = call->body;

        for (size_t i = 0; i < ELEMENTSOF(fixed); i++)
                if (field(field(changes, "resources"), fixed[i]))
                        return fail_field(fault, FAULT_INVALID, FORMAT("resources.%s", fixed[i]),
                                          "resources.%s cannot be changed with PATCH%s", fixed[i],
                                          i == 0 ? "; POST :grow_disk" : "");

        /* A sandbox that is gone is for the operation to report, since this may be a replay. */
        auto_sandbox Sandbox sandbox = {};
        Caller reader = call->caller;
        (void) sandbox_load(&reader, &call->sandbox, &sandbox);

        const json_t *defaults = field(sandbox.manifest, "defaults");
        int r = unwrap_policy(changes, "auto_lifecycle",
                              field(defaults, "auto_lifecycle")
                                      ? json_incref(field(defaults, "auto_lifecycle"))
                                      : idle_policy_default(),
                              fault);
        if (r > 0)
                r = idle_policy_check(field(changes, "auto_lifecycle"), fault);
        if (r >= 0)
                r = unwrap_policy(changes, "network_policy",
                                  field(defaults, "network_policy")
                                          ? json_incref(field(defaults, "network_policy"))
                                          : json_null(),
                                  fault);
        if (r > 0)
                r = network_policy_normalize(field(changes, "network_policy"), fault);
        return r < 0 ? r : enqueue(call, VERB_UPDATE, changes);
}

int handle_delete_sandbox(Call *call) {
        return enqueue(call, VERB_DELETE, NULL);
}

/* The route's path ends with the name of its verb, as in ":pause". */
int handle_sandbox_action(Call *call) {
        return enqueue(call, verb_parse(strrchr(call->route->path, ':') + 1), NULL);
}

int handle_grow_disk(Call *call) {
        auto_json json_t *input = json_pack("{sO}", "size_mib", field(call->body, "disk_mib"));

        return enqueue(call, VERB_GROW, input);
}

int handle_set_timeout(Call *call) {
        auto_sandbox Sandbox sandbox = {};
        usec_t timeout;

        int r = idle_policy_parse_time(field_text(call->body, "timeout"), "timeout", &timeout,
                                       &call->caller.fault);
        if (r >= 0)
                r = sandbox_set_idle_timeout(&call->caller, &call->sandbox, timeout);
        if (r >= 0)
                r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        if (r < 0)
                return r;

        return call_reply(call, json_pack("{so so so}", "sandbox_id", id_to_json("sbx_", call->sandbox.text),
                                          "idle_timeout", json_sprintf("%" PRId64 "s", timeout / SEC),
                                          "expires_at", next_event_time(&sandbox)));
}

int handle_get_network_policy(Call *call) {
        auto_sandbox Sandbox sandbox = {};
        int r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        if (r < 0)
                return r;
        if (!sandbox.network_policy)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "the sandbox has no network policy");

        Digest digest;
        r = offload_sha256_of_json(sandbox.network_policy, &digest);
        if (r < 0)
                return r;

        http_add_header(call->http, "ETag", FORMAT("\"%.32s\"", digest.text));
        return call_reply(call, network_rules_render(sandbox.network_policy));
}

static json_t *render_transition(const json_t *row) {
        return json_merge(
                json_pick(row, "sequence", "from_state", "to_state", "reason", "message", "created_at"),
                json_pack("{so}", "operation_id", id_to_json("op_", field_text(row, "operation_id"))));
}

int handle_list_transitions(Call *call) {
        auto_page PageRows page = {};
        PageRequest request;

        int r = page_begin(call, BY_SEQUENCE, &request);
        if (r >= 0)
                r = sandbox_list_transitions(&call->caller, &call->sandbox, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_transition);
}
