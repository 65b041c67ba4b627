/* contents.h: reaching the files in a volume.
 *
 * The host never mounts a volume, since a guest has written its file system. So its files are reached through
 * the sandbox that owns it, and a volume that has no owner gets a helper: a hidden sandbox that deletes
 * itself when it has been idle for a few seconds. */
#pragma once

#include "lib/service/service.h"

typedef struct VolumeAccess {
        Caller *caller;
        Uuid sandbox;      /* It runs, and has the volume. */
        int slot;          /* Which of its volumes that is. */
        bool is_temporary; /* The sandbox has a read-only copy, made for this access alone. */
        char key[48];
        Waiter entry; /* Keeps a helper from being evicted meanwhile. */
} VolumeAccess;

/* The caller becomes internal, so that it can make calls into a helper. */
int volume_open(VolumeAccess *access, Caller *caller, const Uuid *id, bool writes);
void volume_close(VolumeAccess *access);

/* Deletes the volume's helper, if it has one, once the transfers that are under way have ended. A volume that
 * is missing or stays busy is left for the caller's transaction to report. */
int volume_evict_helper(Caller *caller, const Uuid *id);
