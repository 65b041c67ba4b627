/* snapshot.h: a row of the table "snapshots". It stands for the directory snapshots/<id> in a node's pool,
 * which holds a VM's disk and, usually, its memory. */
#pragma once

#include "lib/db/db.h"
#include "lib/model/row.h"
#include "lib/model/shape.h"

typedef enum SnapshotKind {
        /* A template, booted and frozen, that creates restore. Each node builds its own. */
        SNAPSHOT_BASE = 1,
        /* A copy that outlives its source: a checkpoint, a fork's origin, or a custom template's image. */
        SNAPSHOT_CAPTURE,
        /* One sandbox's own: what it is suspended in, or what carries it to another node. */
        SNAPSHOT_SANDBOX,
} SnapshotKind;

/* Texts are borrowed from the row, and are NULL where the column is null. */
typedef struct Snapshot {
        json_t *row;

        Uuid id, node;
        SnapshotKind kind;
        Uuid sandbox;       /* Whose it is. Empty unless the kind is SNAPSHOT_SANDBOX. */
        int64_t generation; /* Of that sandbox's VM, if its memory was saved. Else 0. */
        bool is_ready;      /* Its files are whole and durable. */

        const char *template_digest;
        Shape shape;
        bool has_volume_slots;

        /* What its memory needs in order to run. The kit is empty for a disk alone. */
        const char *driver, *kit, *cpu;
        const char *agent_token; /* The one that the saved agent knows. */
} Snapshot;

/* As their namesakes in sandbox.h. */
int snapshot_decode(json_t *row, Snapshot *snapshot);
int snapshot_fetch(Db *db, Snapshot *snapshot, const Query *query);
void snapshot_done(Snapshot *snapshot);
#define auto_snapshot auto_cleanup(snapshot_done)
