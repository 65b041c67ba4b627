/* jails.h: the self-test's look at the jails of a sandbox's VMM and gateway. */
#pragma once

#include "lib/base/fault.h"

/* Adds its checks to the node's job. Those that fail are counted in *failures.
 * The sandbox must be running on this node, and must have sent a packet. */
int jails_check(const char *machine, size_t *failures, Fault *fault);
