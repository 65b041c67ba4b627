/* witness.c: keeps the testimony up to date, and stores the bad news across restarts. */
#include "link/witness.h"

#include "lib/base/file.h"
#include "lib/base/log.h"

#define TESTIMONY_FILE LINK_STATE "/unsynchronized.json"

/* After a longer gap between two polls, commits may have gone ahead of the standby unseen. */
#define GAP_MAX (5 * SEC)

void witness_start(Link *link) {
        link->testimony = json_load_file(TESTIMONY_FILE, 0, NULL);
}

void witness_observe(Link *link, const json_t *row) {
        auto_json json_t *last = link->testimony;
        const char *standby =
                field_bool(row, "is_in_sync") ? field_text(field(row, "directory"), "standby_node") : NULL;
        bool continues = standby && field_is(last, "standby_node", standby) &&
                         field_int(row, "seen_at") - field_int(last, "seen_at") <= GAP_MAX;

        link->testimony = json_pack("{sO ss? sO}", "seen_at", field(row, "seen_at"), "standby_node", standby,
                                    "wal_position", field(continues ? last : row, "wal_position"));
        if (last && (field(last, "standby_node") != NULL) == (standby != NULL))
                return;

        int r = standby ? file_remove(TESTIMONY_FILE) : file_replace_json(TESTIMONY_FILE, link->testimony);
        if (r < 0)
                log_errno(r, "Cannot store the state of the standby");
}
