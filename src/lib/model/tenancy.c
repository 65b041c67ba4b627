/* tenancy.c: puts together a sandbox's variables, for an activation or for a call. */
#include "lib/model/tenancy.h"

#define CARRIED_SIZE_MAX (8 * KIB)

bool tenancy_can_carry(const json_t *env) {
        return !env || json_dumpb(env, NULL, 0, JSON_COMPACT) <= CARRIED_SIZE_MAX;
}

json_t *sandbox_environment(const Sandbox *sandbox) {
        json_t *env = json_merge(json_copy(sandbox->env),
                                 json_pack("{ss+}", "SPACE_SANDBOX_ID", "sbx_", sandbox->id.text));
        if (sandbox->kind != SANDBOX_E2B)
                return env;

        Uuid compact = uuid_compact(sandbox->id.text);
        return json_merge(env, json_pack("{ss ss ss}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", compact.text,
                                         "E2B_TEMPLATE_ID", sandbox->template));
}

/* Only a sandbox's first VM can have been a spare. */
bool tenancy_may_be_owed(const Sandbox *sandbox) {
        return sandbox->generation == 1 &&
               (sandbox->kind == SANDBOX_E2B || json_object_size(sandbox->env) > 0) &&
               tenancy_can_carry(sandbox->env);
}

json_t *arguments_with_tenancy(const Sandbox *sandbox, const json_t *arguments) {
        json_t *copy = arguments ? json_copy((json_t *) arguments) : json_object();

        return tenancy_may_be_owed(sandbox)
                       ? json_merge(copy,
                                    json_pack("{s{so sb}}", "tenancy", "env", sandbox_environment(sandbox),
                                              "sample_metrics", sandbox->kind == SANDBOX_E2B))
                       : copy;
}
