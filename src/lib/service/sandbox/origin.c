/* origin.c: turns a template, a checkpoint or a parent into the manifest of a new sandbox. */
#include "lib/service/sandbox/origin.h"

#include "lib/model/idle_policy.h"
#include "lib/service/sandbox/capture.h"
#include "lib/service/sandbox/checkpoints.h"
#include "lib/service/template/releases.h"

#define INHERITED_ENTRIES_MAX 1024 /* Or each fork of a fork could add more. */

/* Consumes the release, and changes it. */
static int use_release(SandboxSpec *spec, json_t *release) {
        if (!spec_own(spec, release))
                return -ENOMEM;

        spec->manifest = field(release, "manifest");
        spec->template_digest = field_text(release, "digest");
        json_object_set(spec->manifest, "defaults", field(release, "defaults"));

        /* As in E2B, a snapshot's variables stand in for those of a create that gives none. They become the
         * sandbox's own, so they show as such, and its copies do not get them unasked. */
        json_t *source_env = field(spec->manifest, "source_env");
        if (source_env && spec->kind == SANDBOX_E2B && json_object_size(spec->env) == 0)
                spec->env = spec_own(spec, json_incref(source_env));
        json_object_del(spec->manifest, "source_env");
        return 0;
}

static int use_template(Caller *caller, SandboxSpec *spec) {
        auto_json json_t *release = NULL;

        int r = template_resolve(caller, spec->template, &release);
        if (r >= 0 && field(release, "build_id"))
                r = db_queue(caller->service->db, SQL("SELECT FROM builds WHERE id = $1 FOR KEY SHARE",
                                                      field_text(release, "build_id")));
        return r < 0 ? r : use_release(spec, TAKE_PTR(release));
}

static void use_capture(SandboxSpec *spec, const Sandbox *source, const Uuid *capture, bool with_memory) {
        spec_own(spec, json_incref(source->row));
        spec->template = source->template;
        spec->template_digest = source->template_digest;
        spec->manifest = spec_own(spec, manifest_of_capture(source, capture, with_memory));
        json_object_set(spec->manifest, "defaults", field(source->manifest, "defaults"));
}

static int use_checkpoint(Caller *caller, SandboxSpec *spec) {
        auto_json json_t *checkpoint = NULL;
        auto_sandbox Sandbox source = {};
        Uuid source_id;

        int r = checkpoint_hold(caller, NULL, spec->checkpoint.text, &checkpoint);
        if (r >= 0)
                r = uuid_parse(field_text(checkpoint, "sandbox_id"), &source_id);
        if (r >= 0)
                r = sandbox_load(caller, &source_id, &source);
        if (r < 0)
                return r;

        /* The source may have been resized since. */
        source.shape = shape_of(field(checkpoint, "shape"));
        use_capture(spec, &source, &spec->checkpoint, checkpoint_has_memory(checkpoint));
        return 0;
}

static int fill_in_defaults(SandboxSpec *spec, const json_t *defaults) {
        spec->network_policy = spec->network_policy ?: field(defaults, "network_policy");
        spec->auto_lifecycle = spec->auto_lifecycle ?: field(defaults, "auto_lifecycle");
        if (!spec->auto_lifecycle)
                spec->auto_lifecycle = spec_own(spec, idle_policy_default());
        return spec->is_out_of_memory ? -ENOMEM : 0;
}

int spec_resolve_origin(Caller *caller, SandboxSpec *spec) {
        if (spec->manifest)
                return fill_in_defaults(spec, NULL);

        int r = spec->checkpoint.text[0] ? use_checkpoint(caller, spec) : use_template(caller, spec);
        return r < 0 ? r : fill_in_defaults(spec, field(spec->manifest, "defaults"));
}

int spec_resolve_release(SandboxSpec *spec, json_t *release) {
        int r = use_release(spec, release);

        return r < 0 ? r : fill_in_defaults(spec, field(spec->manifest, "defaults"));
}

static int inherit_map(SandboxSpec *spec, const char *name, json_t *parents, json_t *more, json_t **ret,
                       Fault *fault) {
        *ret = spec_own(spec, json_copy(parents));
        json_object_update(*ret, more);

        if (json_object_size(*ret) > INHERITED_ENTRIES_MAX ||
            json_dumpb(*ret, NULL, 0, JSON_COMPACT) > MIB / 2)
                return fail_field(fault, FAULT_INVALID, name,
                                  "with the parent's, %s would have over %d entries or 512 KiB", name,
                                  INHERITED_ENTRIES_MAX);
        return 0;
}

/* A lifetime that has neither of its times was added for the sandbox's bounds, and a child may have none. */
static json_t *own_lifetime(const Sandbox *sandbox) {
        json_t *lifetime = sandbox->lifetime;

        return field(lifetime, "seconds") || field(lifetime, "paused_seconds") ? lifetime : NULL;
}

int spec_describe_child(Caller *caller, const Sandbox *parent, const Uuid *capture,
                        const SandboxSpec *changes, SandboxSpec *ret) {
        *ret = (SandboxSpec) {
                .kind = parent->kind,
                .name = changes->name,
                .network_policy = changes->network_policy ?: parent->network_policy,
                .auto_lifecycle = changes->auto_lifecycle ?: parent->auto_lifecycle,
                .e2b_network = parent->e2b_network,
                .lifetime = changes->lifetime ?: own_lifetime(parent),
                .node = parent->node.text,
                .is_out_of_memory = changes->is_out_of_memory,
        };
        ret->resources = spec_own(ret, json_pack("{sI sI}", "disk_mib", (json_int_t) parent->shape.disk_mib,
                                                 "max_processes", (json_int_t) parent->max_processes));
        use_capture(ret, parent, capture, true);

        int r = inherit_map(ret, "env", parent->env, changes->env, &ret->env, &caller->fault);
        return r < 0 ? r
                     : inherit_map(ret, "metadata", parent->metadata, changes->metadata, &ret->metadata,
                                   &caller->fault);
}
