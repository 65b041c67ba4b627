/* cpus.h: sizes work by the CPUs that this process may run on. */
#pragma once

#include <stddef.h>

size_t cpus_usable(void);

/* How many threads or processes a daemon gives to one job: one for every eight CPUs, within these bounds. The
 * rest of the machine is the guests'. */
size_t cpus_for_daemon(size_t least, size_t most);
