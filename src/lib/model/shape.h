/* shape.h: the size of a VM, and the sizes that a sandbox gets unless it asks for others. */
#pragma once

#include "lib/base/json.h"

#define DEFAULT_VCPU 1
#define DEFAULT_MEMORY_MIB 512
#define DEFAULT_DISK_MIB 4096
#define DEFAULT_BUILD_DISK_MIB 8192
#define DEFAULT_PROCESSES_PER_MIB 2
#define PROCESSES_MAX 4194304 /* The kernel's own limit. */

typedef struct Shape {
        int64_t vcpu, memory_mib, disk_mib;
} Shape;

static inline int64_t default_max_processes(Shape shape) {
        return MIN(shape.memory_mib * DEFAULT_PROCESSES_PER_MIB, PROCESSES_MAX);
}

/* From any object with the three fields, such as a row of nodes. */
Shape shape_of(const json_t *object);
json_t *shape_to_json(Shape shape);

/* What a request for those resources gets: the template's manifest gives the defaults, and the least disk. */
Shape shape_wanted(const json_t *resources, const json_t *manifest);
