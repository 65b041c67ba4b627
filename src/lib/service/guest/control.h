/* control.h: sends input, a signal or a size to a recovery command, so that a repeat takes no effect. */
#pragma once

#include "lib/service/guest/session.h"

/* The faults' detail "reason". */
#define PROCESS_NOT_STARTED "process_not_started"

/* The request has the fields of the agent's call "input" or "signal", without the process. seq numbers the
 * request among those of its command, from 1; with 0 it takes effect each time that it is sent. Returns 1 for
 * a repeat. It waits a while for a command that leaves too much input unread. */
int control_send(Caller *caller, const Session *session, int64_t seq, const json_t *request);

int refuse_not_started(Caller *caller);
