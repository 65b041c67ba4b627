/* save.h: makes and removes snapshots. A snapshot's row is added before its files and removed after them, so
 * that a worker which is killed leaves no file that no row leads to. */
#pragma once

#include "worker/vmm/vm.h"

/* Its texts are borrowed. */
typedef struct NewSnapshot {
        Uuid id;
        SnapshotKind kind;
        Uuid sandbox;       /* For SNAPSHOT_SANDBOX. */
        int64_t generation; /* For a SNAPSHOT_SANDBOX that has memory. */
        const char *template_digest;
        Shape shape;
        const char *kit; /* Empty for drives alone, which need no kit kept for them. */
        const char *agent_token;
        Uuid parent;       /* The snapshot that the VM was restored from. Empty if it booted. */
        const char *image; /* What its disk began as. */
} NewSnapshot;

/* Describes a capture or a sandbox's own snapshot. It is valid until the sandbox's row is next written. */
NewSnapshot new_snapshot_of(const Sandbox *sandbox, Uuid id, SnapshotKind kind, bool with_memory);

/* Adds a row that is not ready yet. */
int snapshot_begin(Vm *vm, const NewSnapshot *snapshot);

/* Saves the VM's memory and drives, and marks the row ready. The VM stays paused. */
int snapshot_save(Vm *vm, const NewSnapshot *snapshot, RoomUse use, Fault *fault);

/* Fails, with the cause, if this node cannot run the snapshot's memory at all. */
int snapshot_require_fit(const Worker *worker, const Snapshot *snapshot, Fault *fault);

/* For a snapshot of drives alone, once they are saved. */
int snapshot_mark_ready(Worker *worker, const Uuid *id);

/* Counts a snapshot as used just now. The ones used last get prestarted VMMs, and are collected last. */
int snapshot_note_use(Worker *worker, const Uuid *id);

/* Removes the files and then the rows of the snapshots whose IDs the query selects. */
int snapshot_remove_selected(Worker *worker, const Query *query);
