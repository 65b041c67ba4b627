/* snapshot.c: decodes a row of snapshots. */
#include "lib/model/snapshot.h"

static const char *const kinds[] = {
        [SNAPSHOT_BASE] = "base",
        [SNAPSHOT_CAPTURE] = "capture",
        [SNAPSHOT_SANDBOX] = "sandbox",
};
static const NameTable kind_names = NAME_TABLE(kinds, .may_grow = true);

static const Column columns[] = {
        COLUMN(Snapshot, id, "id"),
        COLUMN(Snapshot, node, "node_id"),
        ENUM_COLUMN(Snapshot, kind, "kind", kind_names),
        COLUMN(Snapshot, sandbox, "sandbox_id", NULLABLE),
        COLUMN(Snapshot, generation, "generation", NULLABLE),
        COLUMN(Snapshot, is_ready, "ready"),
        COLUMN(Snapshot, template_digest, "template_digest"),
        COLUMN(Snapshot, shape.vcpu, "vcpu"),
        COLUMN(Snapshot, shape.memory_mib, "memory_mib"),
        COLUMN(Snapshot, shape.disk_mib, "disk_mib"),
        COLUMN(Snapshot, has_volume_slots, "has_volume_slots"),
        COLUMN(Snapshot, driver, "driver"),
        COLUMN(Snapshot, kit, "kit"),
        COLUMN(Snapshot, cpu, "cpu"),
        COLUMN(Snapshot, agent_token, "agent_token", NULLABLE),
        {},
};

int snapshot_decode(json_t *row, Snapshot *snapshot) {
        Snapshot decoded = {};

        int r = row_decode(row, "snapshots", columns, &decoded);
        if (r < 0)
                return r;

        /* A capture has its own ID in that column, which is how the database tells its kind. */
        if (decoded.kind != SNAPSHOT_SANDBOX)
                decoded.sandbox = (Uuid) {};
        decoded.row = json_incref(row);
        snapshot_done(snapshot);
        *snapshot = decoded;
        return 0;
}

int snapshot_fetch(Db *db, Snapshot *snapshot, const Query *query) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row, query);
        if (r <= 0)
                return r;

        r = snapshot_decode(row, snapshot);
        return r < 0 ? r : 1;
}

void snapshot_done(Snapshot *snapshot) {
        json_decref(snapshot->row);
        *snapshot = (Snapshot) {};
}
