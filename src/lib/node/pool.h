/* pool.h: the disks of the btrfs pool. What is in it is space-hostd's business.
 *
 * Each member is a partition whose label starts with the pool's ID. There is no list of them to keep in step:
 * btrfs knows which it needs. */
#pragma once

#include "lib/node/node.h"

#define POOL_LABEL_PREFIX(pool_id) FORMAT("space-pool-%s-", (pool_id))

/* Empty on a node that does not manage its own disks. */
Name pool_read_id(void);

Name pool_new_id(void);
Name pool_new_label(const char *pool_id);

/* The members that are present; and the same for a pool that is not the running node's. */
json_t *pool_members(void);
json_t *pool_members_of(const char *pool_id);

/* Makes the file system on the members. */
int pool_create(const char *pool_id, bool mirror, const char *key, Fault *fault);

/* Waits a while for all members, and then makes do with those that a mirror needs. */
int pool_mount(Fault *fault);

/* size_bytes, free_bytes, mirror, encrypted, last_scrub, and members with id, disk, size_bytes, errors and
 * state. NULL if it is not mounted. */
json_t *pool_describe(void);
bool pool_lacks_a_disk(const json_t *description);

/* True if a disk has had errors, or has missed writes. */
bool pool_needs_repair(const json_t *description);

/* pool_change.c */

/* A request has disk, and may have erase, mirror, and replace: the ID or disk of a member, a system disk, or
 * "missing". The check adds second_system_disk to it if the change also begins to mirror the state. The
 * change then makes room on that disk, and leaves it to its caller to add the partitions. */
int pool_check_change(json_t *request, Fault *fault);
int pool_change(const json_t *request, Fault *fault);

/* Makes a disk with such room the second system disk. The next boot moves the state to the mirror. */
int pool_add_system_partitions(const char *disk, Fault *fault);

/* Gives a second copy to whatever has only one. */
int pool_complete_mirror(Fault *fault);

/* pool_scrub.c */

/* Reads everything, and repairs from the mirror what is damaged or was written while a disk was away. */
int pool_scrub(Fault *fault);
