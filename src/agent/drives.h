/* drives.h: the guest's writable drives: the root disk, and then a slot for each volume. */
#pragma once

#include "lib/agent/protocol.h"

typedef struct Drive {
        char name[4]; /* Under /dev. Empty if the VM has no such drive. */
        int mount;    /* Its top directory, which also keeps it mounted. Negative until then. */
        int64_t size_mib;
        int report; /* The connection of the helper that holds it frozen, or negative. */

        /* The bytes written and in use when its free space was last reported. */
        bool was_reported;
        int64_t written, used;
} Drive;

typedef struct Drives {
        Drive all[1 + VOLUMES_MAX];
        char modules[4];
} Drives;

int drives_find(Drives *drives);

/* Mounts and grows the drives as an activation asks. It goes on after a failure, and returns the first one as
 * text, or NULL. */
json_t *drives_apply(Drives *drives, const json_t *activation);

/* Returns the numbers of the drives on which enough may have been deleted to be worth a "free_space" call. */
json_t *drives_worth_reporting(const Drives *drives);

void drives_thaw(Drives *drives);
