/* drives.h: the guest's writable drives: the root disk, and then a slot for each volume. */
#pragma once

#include "lib/agent/protocol.h"

typedef struct Drive {
        char name[4]; /* Under /dev. Empty if the VM has no such drive. */
        int mount;    /* Its top directory, which also keeps it mounted; or negative. */
        int64_t size_mib;
        int report; /* The connection of the helper that holds it frozen, or negative. */

        /* When its free space was last reported. */
        bool was_reported;
        int64_t written, used;
} Drive;

typedef struct Drives {
        Drive all[1 + VOLUMES_MAX];
        char modules[4];
} Drives;

int drives_find(Drives *drives);

/* Mounts and grows what an activation asks for. It goes on after a failure, and returns the first in words.
 */
json_t *drives_apply(Drives *drives, const json_t *activation);

/* The numbers of those on which much may have been deleted. */
json_t *drives_worth_reporting(const Drives *drives);

void drives_thaw(Drives *drives);
