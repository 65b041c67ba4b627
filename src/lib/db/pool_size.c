/* pool_size.c: grows a pool with the machine's CPUs, since each connection has a process of its own. */
#include "lib/db/pool_size.h"

#include <unistd.h>

#include "lib/rack/rack.h"

#define CPUS_FOR_EACH_STEP 16

size_t db_pool_size(size_t smallest) {
        size_t growth = 1 + (size_t) sysconf(_SC_NPROCESSORS_ONLN) / CPUS_FOR_EACH_STEP;

        /* The nodes of a rack share one server, which does not grow with them. */
        return rack_own_node() ? smallest : smallest * MIN(growth, POOL_GROWTH_MAX);
}
