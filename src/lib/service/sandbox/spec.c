/* spec.c: the checked decoder of a create's specification. */
#include "lib/service/sandbox/spec.h"

#include "lib/model/idle_policy.h"
#include "lib/service/access/action.h"
#include "lib/service/network/network_policy.h"

void spec_done(SandboxSpec *spec) {
        json_decref(TAKE_PTR(spec->owned));
}

json_t *spec_own(SandboxSpec *spec, json_t *document) {
        if (!spec->owned)
                spec->owned = json_array();
        if (json_array_append_new(spec->owned, document) >= 0)
                return document;

        spec->is_out_of_memory = true;
        return NULL;
}

static int decode_idle_policy(const json_t *document, SandboxSpec *spec, Fault *fault) {
        const char *shorthand = field_text(document, "idle_timeout"),
                   *action = field_text(document, "idle_action");
        usec_t timeout;

        spec->auto_lifecycle = field(document, "auto_lifecycle");
        if (action && !shorthand)
                return fail_field(fault, FAULT_INVALID, "idle_action", "idle_action needs an idle_timeout");
        if (shorthand && spec->auto_lifecycle)
                return fail_field(fault, FAULT_INVALID, "idle_timeout",
                                  "give idle_timeout or auto_lifecycle, not both");
        if (!shorthand)
                return spec->auto_lifecycle ? idle_policy_check(spec->auto_lifecycle, fault) : 0;

        int r = idle_policy_parse_time(shorthand, "idle_timeout", &timeout, fault);
        if (r >= 0)
                spec->auto_lifecycle =
                        spec_own(spec, idle_policy_from_shorthand(timeout, action ?: "suspend"));
        return r;
}

int spec_decode(Caller *caller, json_t *document, SandboxSpec *spec) {
        spec->kind = SANDBOX_NATIVE;
        spec->template = field_text(document, "template");
        spec->name = field_text(document, "name");
        spec->env = field(document, "env");
        spec->metadata = field(document, "metadata");
        spec->resources = field(document, "resources");
        spec->network_policy = field(document, "network_policy");
        spec->node = field_text(document, "node_id");
        spec->skips_warm_pool = json_is_false(field(document, "use_warm_pool"));

        if (spec->node && !is_authorized(&caller->principal, ACTION_CHOOSE_NODE))
                return fail_field(&caller->fault, FAULT_FORBIDDEN, "node_id",
                                  "only an admin key can choose the node");

        int r = decode_idle_policy(document, spec, &caller->fault);
        if (r >= 0 && spec->network_policy)
                r = network_policy_normalize(spec->network_policy, &caller->fault);
        return r;
}
