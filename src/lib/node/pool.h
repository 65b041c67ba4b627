/* pool.h: the disks of the btrfs pool. What is in it is space-hostd's business.
 *
 * Each member is a partition whose label starts with the pool's ID. There is no list of them to keep in step:
 * btrfs knows which it needs. */
#pragma once

#include "lib/node/node.h"

Name pool_new_id(void);
Name pool_new_label(const char *pool_id);

/* The members that are present; and the same for a pool that is not the running node's. */
json_t *pool_members(void);
json_t *pool_members_of(const char *pool_id);

/* A controller may show its disks long after the boot began. Returns how many are still missing after a
 * while. */
size_t pool_await_members(const char *pool_id, size_t count);

/* Gives a whole disk one partition, labelled as a member. */
int pool_claim_disk(const char *disk, const char *pool_id, Fault *fault);

/* Makes the file system on the members. */
int pool_create(const char *pool_id, bool mirror, const char *key, Fault *fault);

/* Waits a while for all members, and then makes do with those that a mirror needs. */
int pool_mount(Fault *fault);

/* size_bytes, free_bytes, mirror, encrypted, last_scrub, and members with id, disk, size_bytes, errors and
 * state. NULL if it is not mounted. */
json_t *pool_describe(void);
bool pool_lacks_a_disk(const json_t *description);

/* A request has disk, and may have erase, mirror, and replace: the ID or disk of a member, or "missing". */
int pool_check_change(json_t *request, Fault *fault);
int pool_change(const json_t *request, Fault *fault);

/* Reads everything, and repairs from the mirror what is damaged or was written while a disk was away. */
int pool_scrub(Fault *fault);
