/* event.c: publishes events, and renders one. */
#include "lib/model/event.h"

#include <inttypes.h>

#include "lib/base/uuid.h"

int events_publish(Db *db) {
        int r = db_exec(db, SQL("SELECT settle_changes(false)"));

        return MIN(r, 0);
}

json_t *event_to_json(const json_t *row) {
        const char *organization = field_text(row, "organization_id");

        return json_merge(json_pack("{so ss+}", "id",
                                    json_sprintf("evt_%s_%" PRId64, uuid_compact(organization).text,
                                                 field_int(row, "sequence")),
                                    "organization_id", "org_", organization),
                          json_pick(row, "sequence", "type", "created_at", "data"));
}
