/* sandbox.h: a row of the table "sandboxes". */
#pragma once

#include "lib/db/db.h"
#include "lib/model/lifecycle.h"
#include "lib/model/shape.h"

/* Who made the sandbox. The column is named "api". */
typedef enum SandboxKind {
        SANDBOX_NATIVE = 1,
        SANDBOX_E2B,
        /* Users do not see the rest, which the node makes for its own work. */
        SANDBOX_BUILD,  /* Runs the steps of a template's build. */
        SANDBOX_IMPORT, /* Imports an image, or builds a Dockerfile. */
        SANDBOX_VOLUME, /* Serves the files of a volume that no sandbox has mounted, or of a checkpoint. */
} SandboxKind;

extern const NameTable sandbox_kind_names;

static inline bool kind_is_hidden(SandboxKind kind) {
        return kind != SANDBOX_NATIVE && kind != SANDBOX_E2B;
}

/* A column for a query on sandboxes: the verbs of its unfinished operations, in order. A statement that had
 * to wait for a row lock may see it stale, so read it after the lock is taken. */
#define PENDING_VERBS                                                                                        \
        "(SELECT coalesce(jsonb_agg(verb ORDER BY position), '[]') FROM operations "                         \
        " WHERE sandbox_id = sandboxes.id AND completed_at IS NULL) AS pending"

/* In place of "*" where many rows are read, or one is read often. It leaves out the documents that can be
 * large, so env is empty, and the manifest and the network's options are NULL. */
#define SANDBOX_SUMMARY SANDBOX_SUMMARY_WITHOUT_ENV ", '{}'::jsonb AS env"
#define SANDBOX_SUMMARY_WITHOUT_ENV                                                                          \
        "id, organization_id, node_id, api, name, metadata, template, template_digest, default_user, vcpu, " \
        "memory_mib, disk_mib, max_processes, requested, volumes, auto_lifecycle, lifetime, "                \
        "checkpoint_policy, state, state_reason, state_message, state_operation_id, generation, driver, "    \
        "kit, agent_token, snapshot_id, arrives_from, created_at, updated_at, started_at, ends_at, "         \
        "checkpoint_at, accessed_at, commanded_at, guest_active_at, held_since, owner_keys, delete_at, "     \
        "instance_id, activation_id, NULL AS manifest, NULL AS network_policy, NULL AS e2b_network"

/* Names a guest's memory, and so its processes. A new instance has none of the earlier one's. A new
 * activation of the same instance has gone back to a snapshot. A pause, a suspend and a move keep both. */
typedef struct Execution {
        Uuid instance, activation;
} Execution;

/* What PENDING_VERBS says. All zero if the query did not have that column. */
typedef struct SandboxQueue {
        size_t length;
        VerbSet verbs;
        bool interrupts_guest;    /* Some verb in it lacks VERB_LEAVES_GUEST. */
        SandboxState destination; /* The state once the whole queue has run, if no step fails. */
} SandboxQueue;

/* Texts and documents are borrowed from the row, and are NULL where the column is null. Null times are NEVER.
 */
typedef struct Sandbox {
        json_t *row;

        Uuid id, organization, node;
        SandboxKind kind;
        const char *name;
        json_t *metadata, *env;

        const char *template, *template_digest, *default_user;
        json_t *manifest; /* The template's, as it was at the create. */

        Shape shape;
        int64_t max_processes;
        json_t *requested; /* The resources last asked for. Some take effect only at the next boot. */
        json_t *volumes;

        json_t *network_policy, *e2b_network;
        json_t *auto_lifecycle;    /* See idle_policy.h. */
        json_t *lifetime;          /* seconds, paused_seconds and action. It decides ends_at. */
        json_t *checkpoint_policy; /* interval_seconds, keep and type. It decides checkpoint_at. */

        SandboxState state;
        const char *state_reason, *state_message;
        Uuid state_operation;
        SandboxQueue queue;

        int64_t generation; /* Rises with each new VM. A worker's writes name the one that it knows. */
        const char *driver, *kit, *agent_token;
        Execution execution;
        Uuid snapshot;     /* What it is suspended in, or what its VM was restored from. */
        Uuid arrives_from; /* In a rack: the snapshot that its disk must be fetched from. */

        usec_t created_at, updated_at, started_at, ends_at, checkpoint_at;
        usec_t accessed_at, commanded_at, guest_active_at; /* The clocks of its idle policy. */
        usec_t held_since;                                 /* While its VM is frozen for lack of storage. */
} Sandbox;

/* Takes a reference to the row, and releases what the sandbox held. On an error the sandbox is unchanged. */
int sandbox_decode(const json_t *row, Sandbox *sandbox);
void sandbox_done(Sandbox *sandbox);
#define auto_sandbox auto_cleanup(sandbox_done)

/* Runs a statement that gives all of the table's columns. Returns 1; or 0 for no row, with the sandbox
 * unchanged.
 */
int sandbox_fetch(Db *db, Sandbox *sandbox, const Query *query);

static inline bool sandbox_is_held(const Sandbox *sandbox) {
        return sandbox->held_since != NEVER;
}

/* For a sandbox with its queue: whether it runs or is on its way there, and nothing queued will stop it
 * again. */
static inline bool sandbox_will_run(const Sandbox *sandbox) {
        return sandbox->queue.destination == STATE_RUNNING;
}

/* The bounded key that created it. Empty if the key had no bounds. */
Uuid sandbox_bounded_key(const Sandbox *sandbox);

/* When the bounds of its key have it deleted, whatever its state. NEVER if it has none, or is deleted
 * already. */
usec_t sandbox_delete_at(const Sandbox *sandbox);

/* In CPUs. An update changes the quota at once, while the VM keeps the vCPUs that it booted with. */
int64_t sandbox_cpu_quota(const Sandbox *sandbox);
