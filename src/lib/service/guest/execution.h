/* execution.h: lets a client that repeats a request be sure that the guest still remembers the first try.
 *
 * The agent runs a command once however often it is asked, but only as long as its memory lasts. After a boot
 * or a rollback, and in a fork, the same request would run the command again. So a sandbox has two IDs that
 * change at those moments, and a request that names older ones is refused.
 *
 * The IDs are compared in the row that also gives the agent's token. Each new VM has a new token, so a call
 * that has passed the check can reach no other memory. */
#pragma once

#include "lib/service/sandbox/sandboxes.h"

/* The faults' detail "reason". */
#define STALE_INSTANCE "stale_instance"
#define STALE_ACTIVATION "stale_activation"

/* Those of a sandbox that has a memory. It waits for one that is starting, and wakes none. */
int execution_load(Caller *caller, const Uuid *id, Execution *ret);

/* Succeeds if the sandbox has the expected IDs, or if those are empty. */
int execution_check(Caller *caller, const Execution *expected, const Sandbox *sandbox);

/* The same before a call, so that a stale one wakes nothing and is not mistaken for one that came too soon.
 */
int execution_require(Caller *caller, const Execution *expected, const Uuid *id);
