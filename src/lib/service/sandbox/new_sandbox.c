/* new_sandbox.c: turns a resolved spec into the row of a sandbox, and says which spare VMs will do for it. */
#include "lib/service/sandbox/new_sandbox.h"

#include "lib/model/tenancy.h"

NewSandbox new_sandbox_begin(const SandboxSpec *given, Uuid operation) {
        NewSandbox sandbox = { *given, .id = uuid_new(), .operation = operation };

        sandbox.spec.owned = NULL;
        return sandbox;
}

void new_sandbox_done(NewSandbox *sandbox) {
        spec_done(&sandbox->spec);
        creator_done(&sandbox->creator);
        json_decref(sandbox->mounts);
}

json_t *new_sandbox_to_json(const Caller *caller, const NewSandbox *sandbox) {
        const SandboxSpec *spec = &sandbox->spec;
        int64_t max_processes =
                field_int_or(spec->resources, "max_processes", default_max_processes(sandbox->shape));

        /* clang-format off */
        return json_merge(shape_to_json(sandbox->shape),
                json_pack("{ss ss ss* ss ss* sO* sO* ss ss sO sO* sI sO* sO* sO* sO sO* ss* ss}",
                        "id", sandbox->id.text,
                        "organization_id", organization_of(caller),
                        "node_id", uuid_or_null(&sandbox->node),
                        "api", sandbox_kind_names.names[spec->kind],
                        "name", spec->name,
                        "metadata", spec->metadata,
                        "env", spec->env,
                        "template", spec->template,
                        "template_digest", spec->template_digest,
                        "manifest", spec->manifest,
                        "requested", spec->resources,
                        "max_processes", (json_int_t) max_processes,
                        "volumes", sandbox->mounts,
                        "network_policy", spec->network_policy,
                        "e2b_network", spec->e2b_network,
                        "auto_lifecycle", spec->auto_lifecycle,
                        "lifetime", spec->lifetime,
                        "owner_keys", sandbox->creator.owner_keys,
                        "state_operation_id", sandbox->operation.text));
        /* clang-format on */
}

const char *spare_stages_for(const SandboxSpec *spec) {
        return spec->skips_warm_pool ? "{prestarted}" : "{prestarted,restored,active}";
}

/* Whether a guest that is active already must be told more than its tenancy. */
bool spec_needs_activation(const SandboxSpec *spec) {
        return kind_is_hidden(spec->kind) || !tenancy_can_carry(spec->env) ||
               field(spec->resources, "max_processes");
}
