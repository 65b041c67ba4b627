/* layout.h: the sizes of a system disk's partitions, and the sfdisk scripts that make them. */
#pragma once

#include "lib/node/node.h"

/* No later release can have larger slots than these. */
#define ESP_MIB 1024
#define VERITY_MIB 64
#define ROOT_MIB 4096

/* The size of the state on a system disk of that size. Both are in bytes. */
int64_t layout_state_size(int64_t disk_size);

/* The room that the ESP, the slots and a state of that size take together. */
int64_t layout_system_size(int64_t state_size);

/* Each adds lines to a script. The second adds all that a second system disk has but the pool. */
int layout_add_empty_slot(Buffer *script);
int layout_add_system(Buffer *script, const char *pool_id, int64_t state_size);
int layout_add_pool(Buffer *script, const char *pool_id);

/* Chooses the second system disk among the pool's, which are given by name: the largest but the first system
 * disk. Fails unless it has room for the system beside its part of the pool. */
int layout_choose_second(const json_t *pool_disks, const char *first, int64_t state_size, Name *ret,
                         Fault *fault);
