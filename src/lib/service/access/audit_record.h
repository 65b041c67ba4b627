/* audit_record.h: stores the records of the audit trail. The database lets space-api add a record and its
 * outcome, and nothing else. */
#pragma once

#include "lib/service/service.h"

int audit_record_add(Service *service, const Uuid *id, const json_t *record);

/* resource is the ID of what the request made, or empty. */
int audit_record_finish(Service *service, const Uuid *id, unsigned status, const char *resource);
