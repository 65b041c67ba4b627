/* save.h: rows of snapshots, and the subvolumes that they stand for. */
#pragma once

#include "worker/vmm/vm.h"

typedef enum SnapshotKind {
        SNAPSHOT_BASE,
        SNAPSHOT_OF_SANDBOX,
        SNAPSHOT_OF_STOPPED, /* Its disk and its volumes. */
        SNAPSHOT_CAPTURE,
        SNAPSHOT_CAPTURE_OF_DISK,
} SnapshotKind;

/* Adds a row that is not ready yet. source is a row of sandboxes, or has its template_digest, kit and shape.
 */
int snapshot_begin(Vm *vm, const Uuid *id, const json_t *source, SnapshotKind kind);

/* Saves the VM into it, and marks it ready. The VM stays paused. */
int snapshot_save(Vm *vm, const Uuid *id, const json_t *source, RoomUse use, Fault *fault);

/* Removes the subvolumes and then the rows of the snapshots whose IDs a query selects. */
int snapshot_remove_selected(Worker *worker, const Query *query);
