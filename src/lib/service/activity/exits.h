/* exits.h: finds out how the commands in the activity record have ended, also when no client follows them,
 * and closes the sessions of those.
 *
 * The record itself is the list of commands that run, so this goes on after a restart, and in a rack on any
 * node. It asks with the call "get", which every released agent has, and which a guest can answer for 15
 * minutes after the exit. It only looks: it restarts no idle clock, and leaves a sleeping sandbox until it
 * wakes. */
#pragma once

#include "lib/model/sandbox.h"
#include "lib/service/service.h"

int exits_start(Service *service, Db *db);

/* Says that a command has started, so that it is looked for soon. */
void exits_expect(void);

/* Records the exit that an agent has reported for that process, in an event or in the reply to "get". */
void exits_record(Service *service, const Sandbox *sandbox, const char *process_id, const json_t *report);
