/* command.h: the command lines of the two VMMs. Both return only on failure. */
#pragma once

#include "hostd/host.h"

int exec_jailer(const LaunchSpec *spec, const char *jail_base);

/* From inside the jail. The VM waits, stopped, for space-worker. */
int exec_qemu(const LaunchSpec *spec);
