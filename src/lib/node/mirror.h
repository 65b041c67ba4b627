/* mirror.h: the second system disk, with which a mirrored node survives the loss of the first.
 *
 * Both system disks have an ESP, two slots and one half of the state, and the firmware may boot either. The
 * halves are an md RAID1 array, beneath LUKS, so md decides which of them is current. The ESP and the slots
 * change seldom, and are copied from the disk that system_disk() names to the other. The pool has a mirror of
 * its own, in btrfs, and may or may not use the rest of these disks.
 *
 * Invariant: a disk gets a boot loader only once it is a member of the array, so whichever disk boots can
 * find the state. */
#pragma once

#include "lib/node/node.h"

/* A half's label ends with the pool's ID, by which a boot finds the other half before it has any state. */
#define HALF_LABEL_PREFIX "space-mirror-"
#define MIRROR_NAME "md0"

Name half_label(const char *pool_id);

/* mirror_state.c. A half is an item of partitions_list(). */

bool mirror_is_running(void);

/* The halves on this machine's disks, whether the array has them or not. */
json_t *mirror_halves(const char *pool_id);

/* The halves that the array uses, each with is_in_sync added. It has two unless one is lost. */
json_t *mirror_members(void);
bool mirror_has_disk(const char *disk);
bool mirror_lacks_a_half(void);

/* Makes the array, with undefined contents. Without a second half it is degraded. */
int mirror_create(const char *pool_id, const json_t *first, const json_t *second, Fault *fault);

/* Waits a while for both halves, and then makes do with one. */
int mirror_assemble(const char *pool_id, Fault *fault);
void mirror_stop(void);

/* If the array lacks a half and the machine has one that is out of it, begins to copy the state to that. */
void mirror_heal(const char *pool_id);

/* Copies the state to a new half, and waits for that. It takes the place of the old disk's half, if the array
 * still has that. The old disk may be NULL. */
int mirror_replace(const json_t *half, const char *old_disk, Fault *fault);

/* Has the kernel read both halves in the background, and rewrite what it cannot read. */
void mirror_begin_check(void);

/* mirror_system.c */

/* Keeps system_copy() away while the slots are written. Returns a descriptor that holds the lock. */
int system_lock(void);

/* If the system disk is lost or replaced, mounts the other one's ESP and makes that the system disk. */
void system_fail_over(void);

/* Makes the other system disk boot what this one does, and lets the running root be read from either. It does
 * nothing on a node that has no other. */
int system_copy(Fault *fault);

/* The same, for a change that must go ahead in any case. A failure is logged, and shows in the status. */
void system_try_copy(void);

/* The two system disks, each with disk, and state: ok, copying or missing. Empty unless the state is
 * mirrored. */
json_t *system_disks_describe(void);
