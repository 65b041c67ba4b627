/* idle_clocks.h: restarts sandboxes' idle clocks a moment after their use, so that the use need not wait.
 *
 * The worker reads the clocks when a deadline comes. A late write could lose against that, so it is allowed
 * only while the sandbox's next deadline is far off. */
#pragma once

#include "lib/model/sandbox.h"

typedef struct IdleClocks IdleClocks;

int idle_clocks_start(Db *db, IdleClocks **ret);

/* Returns false if the caller must write the clocks itself, before the use. That includes a daemon whose
 * clocks are NULL. */
bool idle_clocks_restart_soon(IdleClocks *clocks, const Sandbox *sandbox, bool is_command);

/* For a reader of the clocks: waits until the uses of that sandbox, or of that organization's, are written.
 */
void idle_clocks_flush(IdleClocks *clocks, const char *id);
