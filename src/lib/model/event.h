/* event.h: an organization's events, as its feed and its webhooks give them. */
#pragma once

#include "lib/db/db.h"

/* Numbers what has happened so far, and so makes it rows of events. */
int events_publish(Db *db);

json_t *event_to_json(const json_t *row);
