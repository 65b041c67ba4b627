/* audit_record.c: the two statements that write the audit trail. */
#include "lib/service/access/audit_record.h"

/* The statement is sent again if the connection is lost, so it may meet its own row. */
int audit_record_add(Service *service, const Uuid *id, const json_t *record) {
        return db_exec(service->db,
                       SQL("INSERT INTO audit_log (id, record) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                           id->text, record));
}

int audit_record_finish(Service *service, const Uuid *id, unsigned status, const char *resource) {
        return db_exec(service->db,
                       SQL("UPDATE audit_log SET status = $2, resource_id = nullif($3, '') WHERE id = $1",
                           id->text, status, resource));
}
