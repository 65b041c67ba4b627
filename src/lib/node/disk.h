/* disk.h: the machine's disks and their partitions. Partitions are found by label, through sysfs alone, so
 * that a boot need not wait for udev. */
#pragma once

#include "lib/node/node.h"

#define LINUX_DATA "0fc63daf-8483-4772-8e79-3d69d8477de4"
#define ROOT_TYPE "4f68bce3-e8cd-4db1-96e7-fbcaf984b709"
#define VERITY_TYPE "2c7357ed-ebd2-46d9-aec1-23d437ec2bf5"

/* The system disk's partitions. The image has the first three. */
enum {
        PARTITION_ESP = 1,
        PARTITION_VERITY_A,
        PARTITION_ROOT_A,
        PARTITION_VERITY_B,
        PARTITION_ROOT_B,
        PARTITION_STATE,
        PARTITION_POOL,
};

#define SYSTEM_DISK_MIN (24 * (int64_t) GIB)
#define POOL_DISK_MIN (4 * (int64_t) GIB)

/* Its kernel name, such as nvme0n1. */
Name system_disk(void);

#define HOLDS_A_NODE "a SPACE node"

/* Each with name, size_bytes, model, serial, removable, system, and contents: words, or null if it is blank.
 */
int disks_list(json_t **ret, Fault *fault);

/* By name, path or serial number. The fault names the setting, and lists the disks. */
const json_t *disk_find(const json_t *disks, const char *wanted, const char *setting, Fault *fault);

/* Fails if it is too small, or holds data that may not be erased. */
int disk_require_usable(const json_t *disk, int64_t min_bytes, bool may_erase, const char *setting,
                        Fault *fault);

/* Each with name, label, disk, number, and start and size in bytes. Either filter may be NULL. */
json_t *partitions_list(const char *disk, const char *label_prefix);

/* Empty if there is none. */
Name partition_path(const char *disk, int number);

/* Runs sfdisk with a script, which may be NULL, and tells the kernel of the result. */
#define PARTITION(fault, disk, script, ...) disk_partition((disk), (script), ARGV(__VA_ARGS__), (fault))
int disk_partition(const char *disk, const char *script, const char *const *options, Fault *fault);
int partition_relabel(const char *disk, int number, const char *label, Fault *fault);

/* Makes a disk or a partition read as blank. */
int device_wipe(const char *path, Fault *fault);
