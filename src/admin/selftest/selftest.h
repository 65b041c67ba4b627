/* selftest.h: the job behind "spacectl node selftest". As root in a real sandbox, it tries the known ways
 * around an allow-list, and asks the servers of fixture.h what reached them. It uses the public API, through
 * spacectl, in an organization of its own. */
#pragma once

#include "lib/base/fault.h"

/* Adds each check to the job. Fails if one did. */
int selftest_run(Fault *fault);
