/* admission.h: refuses a bounded key's call when the activity record has no room for its entry.
 *
 * What a bounded key runs, writes or changes is either listed or refused. Each place that starts such a thing
 * asks here first, once it knows that the sandbox is the caller's. The answer comes from what the recorder's
 * last write reported, so it takes no trip to the database. A call that is let through is stored even if the
 * allowance has run out since. The overdraft is thus bounded by the calls that were under way.
 *
 * Each function returns 0, or fails with a fault. A caller who is not bounded, or not recorded, always
 * passes. */
#pragma once

#include "lib/model/lifecycle.h"
#include "lib/service/service.h"

/* The fault's detail "reason". */
#define NO_ROOM_IN_RECORD "activity_allowance"

/* For an entry of that class. The sandbox is NULL if it is still to be created. */
int activity_admit(Caller *caller, const Uuid *sandbox, const char *class);

/* For a command, a terminal or a cell. */
int activity_admit_command(Caller *caller, const Uuid *sandbox);

/* For a change whose entry is that of the request as a whole. */
int activity_admit_change(Caller *caller, const Uuid *sandbox);

/* The same for an operation. One that only halts or deletes the sandbox always passes. */
int activity_admit_operation(Caller *caller, const Uuid *sandbox, Verb verb);

/* The decision of activity_admit(), given what recorder_allowances() returns and the time on the wall clock.
 */
int allowances_check(const json_t *allowances, const Uuid *root_key, const Uuid *sandbox, const char *class,
                     usec_t time, Fault *fault);
