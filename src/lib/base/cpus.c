/* cpus.c: counts the CPUs in this process's affinity mask. */
#include "lib/base/cpus.h"

#include <sched.h>

#include "lib/base/macro.h"

#define CPUS_FOR_EACH_THREAD 8

/* The call fails only on a machine that has more CPUs than the set has room for. */
size_t cpus_usable(void) {
        cpu_set_t allowed;

        return sched_getaffinity(0, sizeof(allowed), &allowed) < 0 ? CPU_SETSIZE
                                                                   : (size_t) CPU_COUNT(&allowed);
}

size_t cpus_for_daemon(size_t least, size_t most) {
        return CLAMP(cpus_usable() / CPUS_FOR_EACH_THREAD, least, most);
}
