/* recorder.h: writes the activity record in batches, on a task and a database connection of its own, so that
 * no request waits for it. It also removes the entries that have expired.
 *
 * An item is an object with the columns of the table "activity", and its "organization_id". It is one of:
 *
 *   An entry   It has the "class" whose allowance it uses. With an "operation_id" in place of a "sandbox_id",
 *              it is stored for the sandbox of that operation, or for each sandbox of that group.
 *   An end     It has no class, and gives the outcome of the entry with its "id", which was running.
 *   A loss     It is the first of as many entries as it has "lost". Only the recorder makes these.
 *
 * An entry of a bounded key may have an "overdraft". If that is "granted", admission.h has let its call
 * through, and it is stored whatever room is left. If it is "limited", it is for a call that is never
 * refused, and is stored until the key is overdrawn by as much as one sandbox's allowance. */
#pragma once

#include "lib/service/service.h"

typedef struct Recorder Recorder;

/* Sets the service's recorder. Entries are kept for that many days, and each organization has that many MiB.
 */
int recorder_start(Service *service, int days, int mib);

/* A new reference to what spent_activity_allowances() gave at the last write. It is NULL if
 * the organization's backlog is full or the last write failed. It waits only for the process's first write.
 */
json_t *recorder_allowances(Recorder *recorder, const char *organization);

/* Both consume the item, which may be NULL, and never wait. The second is for the one end of an entry that
 * the first has accepted, and always has room. */
bool recorder_add(Recorder *recorder, json_t *item);
void recorder_add_end(Recorder *recorder, json_t *item);

/* Waits, for a moment at most, until what has been added so far is stored. */
void recorder_flush(Recorder *recorder);

/* For the end of the process: stores what is left, and notes that nothing was lost. */
void recorder_stop(Recorder *recorder);
