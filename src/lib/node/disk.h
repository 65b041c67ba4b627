/* disk.h: the machine's disks and their partitions. Partitions are found by label, through sysfs alone, so
 * that a boot need not wait for udev. */
#pragma once

#include "lib/base/clock.h"
#include "lib/node/node.h"

#define SECTOR 512 /* sysfs and the device mapper count in these, whatever the disk has. */

#define ESP_LABEL "esp"
#define EMPTY_SLOT_LABEL "_empty" /* systemd-sysupdate writes only to a partition with this label. */

#define ESP_TYPE "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"
#define LINUX_DATA "0fc63daf-8483-4772-8e79-3d69d8477de4"
#define ROOT_TYPE "4f68bce3-e8cd-4db1-96e7-fbcaf984b709"
#define VERITY_TYPE "2c7357ed-ebd2-46d9-aec1-23d437ec2bf5"

/* A system disk's partitions, in order. The image has the first three. The state and the pool are found by
 * their labels. */
enum {
        PARTITION_ESP = 1,
        PARTITION_VERITY_A,
        PARTITION_ROOT_A,
        PARTITION_VERITY_B,
        PARTITION_ROOT_B,
};

/* The number of one of those on a system disk. They come after the pool on a disk that had the pool first. */
int system_partition_number(const char *disk, int role);

#define SYSTEM_DISK_MIN (24 * (int64_t) GIB)
#define POOL_DISK_MIN (4 * (int64_t) GIB)

/* Its kernel name, such as nvme0n1. */
Name system_disk(void);

/* In bytes, or 0 if there is no such disk. */
int64_t disk_size(const char *disk);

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

#define PARTITION_DEVICE(partition) FORMAT("/dev/%s", field_text((partition), "name"))

/* These pick from a list of partitions, and return NULL if none fits. */
const json_t *partition_on(const json_t *partitions, const char *disk);
const json_t *partition_numbered(const json_t *partitions, int number);

/* A controller may show its disks long after the boot began. This is when a process stops waiting for them.
 * All its waits share it, so that a lost disk delays the boot only once. */
usec_t late_disks_deadline(void);

/* Waits until then for that many partitions with such a label. Returns how many are still missing. */
size_t partitions_await(const char *label_prefix, size_t count);

/* Reads the table from the disk itself, which also has the UUIDs and what other programs have changed. Each
 * entry has node (a path), name (the label), type, uuid, number and size_bytes. */
int disk_read_table(const char *disk, json_t **ret, Fault *fault);

/* True if the device mapper or md has the partition, which is given by its kernel name. */
bool partition_is_in_use(const char *name);

/* Empty if there is none. */
Name partition_path(const char *disk, int number);

/* Runs sfdisk with a script, which may be NULL, and tells the kernel of the result. */
#define PARTITION(fault, disk, script, ...) disk_partition((disk), (script), ARGV(__VA_ARGS__), (fault))
int disk_partition(const char *disk, const char *script, const char *const *options, Fault *fault);
int partition_relabel(const char *disk, int number, const char *label, Fault *fault);

/* Erases a disk's table, and gives it a new one with the partitions of an sfdisk script. */
int disk_format(const char *disk, const char *script, Fault *fault);

/* Copies one partition to another, durably. Both are paths. */
int partition_copy(const char *from, const char *to, Fault *fault);

/* Makes a disk or a partition read as blank. */
int device_wipe(const char *path, Fault *fault);
