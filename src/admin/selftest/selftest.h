/* selftest.h: the job behind "spacectl node selftest". */
#pragma once

#include "lib/base/fault.h"

/* Runs the checks and adds each result to the job. Fails if any check did. */
int selftest_run(Fault *fault);
