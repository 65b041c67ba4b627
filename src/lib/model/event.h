/* event.h: an organization's events, as its feed and its webhooks give them. */
#pragma once

#include "lib/db/db.h"

/* Gives each change that has been committed so far its sequence, which makes it a row of the table "events".
 */
int events_publish(Db *db);

json_t *event_to_json(const json_t *row);
