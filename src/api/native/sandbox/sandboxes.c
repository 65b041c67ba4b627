/* sandboxes.c: the routes that read and change sandboxes. */
#include <inttypes.h>

#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "lib/model/idle_policy.h"
#include "lib/rack/rack.h"
#include "lib/service/network/network_policy.h"

static json_t *next_event_time(const json_t *row) {
        usec_t at = policy_next_event(row, 0).at;
        if (at == NEVER)
                return json_null();

        Timestamp time = timestamp_format(at);
        return json_string(time.text);
}

static json_t *idle_timeout_of(const json_t *row) {
        usec_t timeout;

        if (duration_parse(field_text(idle_policy_single_stage(field(row, "auto_lifecycle")), "at"), &timeout) < 0)
                return json_null();
        return json_sprintf("%" PRId64 "s", timeout / SEC);
}

static json_t *condition(const char *type, bool status, const char *reason, const char *message) {
        return json_pack("{ss ss ss ss}", "condition_type", type, "status", status ? "true" : "false",
                         "reason", reason, "message", message);
}

static json_t *render_conditions(const json_t *row) {
        const json_t *rack = field(row, "in_rack");
        const char *state = field_text(row, "state"), *node = field_text(rack, "node_state");
        bool is_cut_off = STR_IN_SET(node, "lost", "fenced"), is_stored = field_bool(rack, "is_stored");

        /* clang-format off */
        return json_pack("[oo o*o*]",
                is_cut_off && streq(state, "running")
                        ? condition("ready", false, "node_lost", "its node does not answer; it may still be running there")
                : field(row, "held_since")
                        ? condition("ready", false, HELD_REASON, HELD_MESSAGE)
                        : condition("ready", streq(state, "running"), state, field_text(row, "state_message")),
                condition("network_ready", true, "placed", "its network policy is enforced"),
                rack ? condition("node_ready", !is_cut_off, node, FORMAT("its node is %s", node)) : NULL,
                rack ? condition("stored", is_stored, is_stored ? "stored" : "not_stored",
                                 is_stored ? "the store has all of it" : "only its node has all of it") : NULL);
        /* clang-format on */
}

static json_t *render_sandbox(const json_t *row) {
        const char *state = field_text(row, "state");

        /* clang-format off */
        json_t *sandbox = json_merge(json_pack("{so ss? so sO? ss+ so so so so? so so ss?}",
                "id", id_to_json("sbx_", field_text(row, "id")),
                "failure_code", streq(state, "failed") ? "runtime_failure" : NULL,
                "conditions", render_conditions(row),
                "last_stored_at", field(field(row, "in_rack"), "last_stored_at"),
                "template_digest", "sha256:", field_text(row, "template_digest"),
                "resources", json_pick(field(row, "requested"), "vcpu", "memory_mib", "disk_mib"),
                "allocated", json_pick(row, "vcpu", "memory_mib", "disk_mib", "max_processes"),
                "volume_mounts", render_volume_mounts(row),
                "periodic_snapshots", render_checkpoint_policy(field(row, "checkpoint_policy")),
                "expires_at", next_event_time(row),
                "idle_timeout", idle_timeout_of(row),
                "idle_action", field_text(idle_policy_single_stage(field(row, "auto_lifecycle")), "action")),
                json_pick(row, "name", "metadata", "state", "state_reason", "state_message", "template", "driver",
                          "node_id", "auto_lifecycle", "created_at", "updated_at"));
        /* clang-format on */

        return field(row, "held_since")
                       ? json_merge(sandbox, json_pack("{ss ss}", "state_reason", HELD_REASON,
                                                       "state_message", HELD_MESSAGE))
                       : sandbox;
}

int handle_list_sandboxes(Call *call) {
        Page page;
        int r = page_begin(call, BY_ID, &page);
        if (r < 0)
                return r;

        /* Without the environment and the network policy, which can be large and are not shown. */
        return page_reply(
                call, &page,
                SQL("SELECT id, name, metadata, state, state_reason, state_message, template, template_digest, "
                    " driver, node_id, requested, vcpu, memory_mib, disk_mib, max_processes, auto_lifecycle, "
                    " accessed_at, commanded_at, guest_active_at, created_at, updated_at, volumes, lifetime, ends_at, "
                    " held_since, checkpoint_policy, CASE WHEN $4 THEN rack_conditions(id) END AS in_rack FROM sandboxes "
                    "WHERE organization_id = $1 AND state <> 'deleted' "
                    " AND (created_at, id) < (coalesce(sandbox_created_at($2), 'infinity'), coalesce($2, $1)) "
                    " AND api IN ('native', 'e2b') "
                    "ORDER BY created_at DESC, id DESC LIMIT $3",
                    organization_of(&call->caller), page.after, page.limit + 1, rack_own_node() != NULL),
                render_sandbox);
}

int handle_get_sandbox(Call *call) {
        auto_json json_t *row = NULL, *more = NULL;

        int r = sandbox_load(&call->caller, &call->sandbox, &row);
        if (r >= 0 && rack_own_node())
                r = db_row(
                        call->caller.service->db, &more,
                        SQL("SELECT *, rack_conditions(id) AS in_rack FROM sandboxes WHERE id = $1 AND state <> 'deleted'",
                            call->sandbox.text));
        return r < 0 ? r : call_reply(call, render_sandbox(more ? more : row));
}

static int enqueue(Call *call, const char *verb, const json_t *input) {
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
        auto_json json_t *row = NULL;
        (void) sandbox_load(&(Caller) { call->caller.service,
                                        .principal.organization = call->caller.principal.organization },
                            &call->sandbox, &row);

        const json_t *defaults = field(field(row, "manifest"), "defaults");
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
        return r < 0 ? r : enqueue(call, "update", changes);
}

int handle_delete_sandbox(Call *call) {
        return enqueue(call, "delete", NULL);
}

int handle_sandbox_action(Call *call) {
        return enqueue(call, strrchr(call->route->path, ':') + 1, NULL);
}

int handle_grow_disk(Call *call) {
        auto_json json_t *input = json_pack("{sO}", "size_mib", field(call->body, "disk_mib"));

        return enqueue(call, "grow", input);
}

int handle_set_timeout(Call *call) {
        auto_json json_t *row = NULL;
        usec_t timeout;

        int r = idle_policy_parse_time(field_text(call->body, "timeout"), "timeout", &timeout,
                                  &call->caller.fault);
        if (r >= 0)
                r = sandbox_set_timeout(&call->caller, &call->sandbox, timeout);
        if (r >= 0)
                r = sandbox_load(&call->caller, &call->sandbox, &row);
        if (r < 0)
                return r;

        return call_reply(call, json_pack("{so so so}", "sandbox_id", id_to_json("sbx_", call->sandbox.text),
                                          "idle_timeout", json_sprintf("%" PRId64 "s", timeout / SEC),
                                          "expires_at", next_event_time(row)));
}

int handle_get_network_policy(Call *call) {
        auto_json json_t *row = NULL;
        int r = sandbox_load(&call->caller, &call->sandbox, &row);
        if (r < 0)
                return r;
        if (!field(row, "network_policy"))
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "the sandbox has no network policy");

        Digest digest;
        r = sha256_of_json(field(row, "network_policy"), &digest);
        if (r < 0)
                return r;

        http_add_header(call->http, "ETag", FORMAT("\"%.32s\"", digest.text));
        return call_reply(call, json_incref(field(row, "network_policy")));
}

static json_t *render_transition(const json_t *row) {
        return json_merge(
                json_pick(row, "sequence", "from_state", "to_state", "reason", "message", "created_at"),
                json_pack("{so}", "operation_id", id_to_json("op_", field_text(row, "operation_id"))));
}

int handle_list_transitions(Call *call) {
        auto_json json_t *row = NULL;
        Page page;

        int r = page_begin(call, BY_SEQUENCE, &page);
        if (r >= 0)
                r = sandbox_load(&call->caller, &call->sandbox, &row);
        if (r < 0)
                return r;

        return page_reply(call, &page,
                          SQL("SELECT * FROM sandbox_transitions WHERE sandbox_id = $1 "
                              " AND sequence > coalesce($2::bigint, 0) ORDER BY sequence LIMIT $3",
                              call->sandbox.text, page.after, page.limit + 1),
                          render_transition);
}
