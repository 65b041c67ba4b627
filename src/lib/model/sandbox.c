/* sandbox.c: decodes a row of sandboxes, and works out where its queue will take it. */
#include "lib/model/sandbox.h"

#include "lib/base/text.h"

static const char *const kinds[] = {
        [SANDBOX_NATIVE] = "native", [SANDBOX_E2B] = "e2b",       [SANDBOX_BUILD] = "build",
        [SANDBOX_IMPORT] = "import", [SANDBOX_VOLUME] = "volume",
};
const NameTable sandbox_kind_names = NAME_TABLE(kinds, .may_grow = true);

static const Column columns[] = {
        COLUMN(Sandbox, id, "id"),
        COLUMN(Sandbox, organization, "organization_id"),
        COLUMN(Sandbox, node, "node_id"),
        ENUM_COLUMN(Sandbox, kind, "api", sandbox_kind_names),
        COLUMN(Sandbox, name, "name", NULLABLE),
        COLUMN(Sandbox, metadata, "metadata"),
        COLUMN(Sandbox, env, "env"),
        COLUMN(Sandbox, template, "template"),
        COLUMN(Sandbox, template_digest, "template_digest"),
        COLUMN(Sandbox, default_user, "default_user"),
        COLUMN(Sandbox, manifest, "manifest", NULLABLE),
        COLUMN(Sandbox, shape.vcpu, "vcpu"),
        COLUMN(Sandbox, shape.memory_mib, "memory_mib"),
        COLUMN(Sandbox, shape.disk_mib, "disk_mib"),
        COLUMN(Sandbox, max_processes, "max_processes"),
        COLUMN(Sandbox, requested, "requested"),
        COLUMN(Sandbox, volumes, "volumes", NULLABLE),
        COLUMN(Sandbox, network_policy, "network_policy", NULLABLE),
        COLUMN(Sandbox, e2b_network, "e2b_network", NULLABLE),
        COLUMN(Sandbox, auto_lifecycle, "auto_lifecycle", NULLABLE),
        COLUMN(Sandbox, lifetime, "lifetime", NULLABLE),
        COLUMN(Sandbox, checkpoint_policy, "checkpoint_policy", NULLABLE),
        ENUM_COLUMN(Sandbox, state, "state", state_names),
        COLUMN(Sandbox, state_reason, "state_reason"),
        COLUMN(Sandbox, state_message, "state_message"),
        COLUMN(Sandbox, state_operation, "state_operation_id", NULLABLE),
        COLUMN(Sandbox, generation, "generation"),
        COLUMN(Sandbox, driver, "driver", NULLABLE),
        COLUMN(Sandbox, kit, "kit", NULLABLE),
        COLUMN(Sandbox, agent_token, "agent_token", NULLABLE),
        COLUMN(Sandbox, execution.instance, "instance_id"),
        COLUMN(Sandbox, execution.activation, "activation_id"),
        COLUMN(Sandbox, snapshot, "snapshot_id", NULLABLE),
        COLUMN(Sandbox, arrives_from, "arrives_from", NULLABLE),
        TIME_COLUMN(Sandbox, created_at, "created_at"),
        TIME_COLUMN(Sandbox, updated_at, "updated_at"),
        TIME_COLUMN(Sandbox, started_at, "started_at", NULLABLE),
        TIME_COLUMN(Sandbox, ends_at, "ends_at", NULLABLE),
        TIME_COLUMN(Sandbox, checkpoint_at, "checkpoint_at", NULLABLE),
        TIME_COLUMN(Sandbox, accessed_at, "accessed_at"),
        TIME_COLUMN(Sandbox, commanded_at, "commanded_at"),
        TIME_COLUMN(Sandbox, guest_active_at, "guest_active_at"),
        TIME_COLUMN(Sandbox, held_since, "held_since", NULLABLE),
        {},
};

static SandboxQueue fold_queue(SandboxState state, const json_t *pending) {
        SandboxQueue queue = { .length = json_array_size(pending), .destination = state };

        for_each_text(name, pending) {
                Verb verb = verb_parse(name);

                queue.verbs |= SET_OF(verb);
                queue.interrupts_guest |= !verb_has(verb, VERB_LEAVES_GUEST);
                queue.destination = state_after(verb, queue.destination);
        }
        return queue;
}

/* Undoes the schema's withhold_egress(), in place. Returns NULL if the sandbox has no policy of its own. */
static json_t *restore_egress(json_t *policy) {
        json_t *withheld = json_object_get(policy, "withheld");

        if (json_is_null(withheld))
                return NULL;
        if (withheld && json_object_update(policy, withheld) >= 0)
                json_object_del(policy, "withheld");
        return policy;
}

int sandbox_decode(const json_t *row, Sandbox *sandbox) {
        Sandbox decoded = {};

        int r = row_decode(row, "sandboxes", columns, &decoded);
        if (r < 0)
                return r;

        decoded.network_policy = restore_egress(decoded.network_policy);
        if (field(row, "pending"))
                decoded.queue = fold_queue(decoded.state, field(row, "pending"));
        decoded.row = json_incref((json_t *) row);
        sandbox_done(sandbox);
        *sandbox = decoded;
        return 0;
}

void sandbox_done(Sandbox *sandbox) {
        json_decref(sandbox->row);
        *sandbox = (Sandbox) {};
}

int sandbox_fetch(Db *db, Sandbox *sandbox, const Query *query) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row, query);
        if (r <= 0)
                return r;

        r = sandbox_decode(row, sandbox);
        return r < 0 ? r : 1;
}

/* The array arrives as PostgreSQL's text, "{ID,ID}", and the creator is its last element. */
Uuid sandbox_bounded_key(const Sandbox *sandbox) {
        const char *keys = field_text_or(sandbox->row, "owner_keys", "{}"),
                   *last = (strrchr(keys, ',') ?: keys) + 1;
        Uuid key = {};

        text_set(key.text, "%.*s", (int) strcspn(last, "}"), last);
        return key;
}

usec_t sandbox_delete_at(const Sandbox *sandbox) {
        usec_t time;

        if (sandbox->state == STATE_DELETED ||
            timestamp_parse(field_text(sandbox->row, "delete_at"), &time) < 0)
                return NEVER;
        return time;
}

int64_t sandbox_cpu_quota(const Sandbox *sandbox) {
        return field_int_or(sandbox->requested, "vcpu", sandbox->shape.vcpu);
}
