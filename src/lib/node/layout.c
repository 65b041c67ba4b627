/* layout.c: plans the partitions of the system disks. disk.h gives their order. */
#include "lib/node/layout.h"

#include <inttypes.h>

#include "lib/node/disk.h"
#include "lib/node/mirror.h"
#include "lib/node/pool.h"

/* The state also holds the journal, and a bundle while it is checked. */
#define STATE_MIN_GIB 8
#define STATE_MAX_GIB 64
#define STATE_SHARE 20

int64_t layout_state_size(int64_t disk_size) {
        return CLAMP(disk_size / (int64_t) GIB / STATE_SHARE, STATE_MIN_GIB, STATE_MAX_GIB) * (int64_t) GIB;
}

int64_t layout_system_size(int64_t state_size) {
        return (ESP_MIB + 2 * (VERITY_MIB + ROOT_MIB)) * (int64_t) MIB + state_size;
}

int layout_add_empty_slot(Buffer *script) {
        return buffer_printf(script,
                             "type=" VERITY_TYPE ", name=" EMPTY_SLOT_LABEL ", size=%dMiB\n"
                             "type=" ROOT_TYPE ", name=" EMPTY_SLOT_LABEL ", size=%dMiB\n",
                             VERITY_MIB, ROOT_MIB);
}

int layout_add_system(Buffer *script, const char *pool_id, int64_t state_size) {
        Name label = half_label(pool_id);

        int r = buffer_printf(script, "type=" ESP_TYPE ", name=" ESP_LABEL ", size=%dMiB\n", ESP_MIB);
        for (int slots = 0; r >= 0 && slots < 2; slots++)
                r = layout_add_empty_slot(script);
        return r < 0 ? r
                     : buffer_printf(script, "type=" LINUX_DATA ", name=%s, size=%" PRId64 "MiB\n",
                                     label.text, state_size / (int64_t) MIB);
}

int layout_add_pool(Buffer *script, const char *pool_id) {
        Name label = pool_new_label(pool_id);
        return buffer_printf(script, "type=" LINUX_DATA ", name=%s\n", label.text);
}

int layout_choose_second(const json_t *pool_disks, const char *first, int64_t state_size, Name *ret,
                         Fault *fault) {
        int64_t largest = 0, needed = layout_system_size(state_size) + POOL_DISK_MIN;

        for_each_text(disk, pool_disks)
                if (!streq(disk, first) && disk_size(disk) > largest) {
                        largest = disk_size(disk);
                        text_set(ret->text, "%s", disk);
                }
        if (largest >= needed)
                return 0;

        Name has = size_in_words(largest), needs = size_in_words(needed);
        return fail_field(fault, FAULT_PRECONDITION, "mirror",
                          "a mirror keeps a copy of the system on a second disk of the pool, which needs %s; "
                          "the largest has %s",
                          needs.text, has.text);
}
