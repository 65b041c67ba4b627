/* volumes.h: file systems that outlive sandboxes. One sandbox at a time owns a volume; any number may have a
 * read-only copy of it. The host never mounts one, so its files are reached through its owner, and a volume
 * that has none gets a hidden sandbox for a while. */
#pragma once

#include "lib/service/service.h"

#define VOLUME_MIB_DEFAULT 10240

/* Rows are of volume_status. The name may be NULL. */
int volume_create(Caller *caller, const Uuid *id, const char *name, int64_t size_mib, json_t **row);
int volume_load(Caller *caller, const Uuid *id, json_t **row);

/* Both record an operation. Only growing a volume that has an owner leaves it unfinished. */
int volume_grow(Caller *caller, const Uuid *id, int64_t size_mib, Uuid *operation);
int volume_delete(Caller *caller, const Uuid *id, Uuid *operation);

/* Inside a transaction: records an operation that has succeeded already. */
int volume_record(Caller *caller, const Uuid *id, const char *verb, const Uuid *operation);

/* A wanted mount has a path, perhaps read_only, and an id, a name, or the size_mib of a new volume. Before
 * the transaction that makes the sandbox, this takes the volumes from their hidden sandboxes. */
int volumes_prepare(Caller *caller, const json_t *wanted);

/* Inside it: gives the column "volumes", or NULL for none, and after the insert makes the sandbox the owner.
 * New volumes go on the node, if one is given. */
int volumes_reserve(Caller *caller, const json_t *wanted, const char *node, json_t **ret_mounts);
int volumes_assign(Caller *caller, const Uuid *sandbox, const json_t *mounts);

typedef struct VolumeAccess {
        Caller *caller;
        Uuid sandbox;
        int slot;
        bool is_temporary;
        char key[48];
        Waiter entry;
} VolumeAccess;

/* Finds or makes a running sandbox that has the volume. The caller becomes internal. */
int volume_open(VolumeAccess *access, Caller *caller, const Uuid *id, bool writes);
void volume_close(VolumeAccess *access);
