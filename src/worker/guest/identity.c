/* identity.c: puts together a guest's host name, user, environment and limits. */
#include "worker/guest/identity.h"

#include "lib/model/tenancy.h"
#include "worker/guest/trust.h"

GuestIdentity identity_of_sandbox(const Sandbox *sandbox) {
        return (GuestIdentity) { .id = &sandbox->id,
                                 .manifest = sandbox->manifest,
                                 .user = sandbox->default_user,
                                 .shape = sandbox->shape,
                                 .max_processes = sandbox->max_processes,
                                 .tenant = sandbox };
}

GuestIdentity identity_without_tenant(const Uuid *machine, const json_t *manifest, Shape shape) {
        return (GuestIdentity) { .id = machine,
                                 .manifest = manifest,
                                 .user = field_text(manifest, "user"),
                                 .shape = shape,
                                 .max_processes = default_max_processes(shape) };
}

static bool is_e2b(const GuestIdentity *identity) {
        return identity->tenant && identity->tenant->kind == SANDBOX_E2B;
}

/* Each source overrides those before it, so nothing can change the variables that name the sandbox. */
static json_t *environment(const GuestIdentity *identity) {
        json_t *env = trust_environment();

        json_object_update(env, field(identity->manifest, "env"));
        return json_merge(env, identity->tenant
                                       ? sandbox_environment(identity->tenant)
                                       : json_pack("{ss+}", "SPACE_SANDBOX_ID", "sbx_", identity->id->text));
}

json_t *identity_to_arguments(const GuestIdentity *identity) {
        /* clang-format off */
        return json_pack("{ss+ so ss sO* sb sb sI sI sO?}",
                "hostname", "sbx-", identity->id->text,
                "env", environment(identity),
                "user", identity->user,
                "workdir", field(identity->manifest, "workdir"),
                "sample_metrics", is_e2b(identity),
                "awaits_tenancy", !identity->tenant,
                "max_processes", (json_int_t) identity->max_processes,
                "disk_mib", (json_int_t) identity->shape.disk_mib,
                "volumes", identity->tenant ? identity->tenant->volumes : NULL);
        /* clang-format on */
}
