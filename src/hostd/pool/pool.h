/* pool.h: the files in the btrfs pool. Any of these functions may wait for the disk, so call them in a child.
 *
 *   kits/<digest>/        kernel, initramfs, modules and Firecracker, kept while a snapshot needs them
 *   templates/<digest>/   disk.img
 *   snapshots/<id>/       disk.img, vmstate, and perhaps memory and working-set. Never changed
 *   machines/<id>/        disk.img, and the files into which its VMM saves
 *   volumes/<id>/         disk.img
 *   blobs/<id>/           data: an upload, for builds
 *   replicas/             see replica.h
 *
 * All are plain directories. The first sync in a new subvolume would commit the whole file system. */
#pragma once

#include "hostd/host.h"
#include "lib/base/json.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

#define POOL_PATH(area, id, file) FORMAT(POOL "/" area "/%s%s", (id), (file))

/* An array of FileRange, which vmm/memory.h describes. It is only a hint, and so is never synced. */
#define WORKING_SET_FILE "/working-set"

/* The least of its base's memory for which a restore makes a mapping of its own. */
#define SHARED_RANGE_MIN (32 * (uint64_t) KIB)

/* Makes the pool's directories, and returns it open. */
int pool_open(void);

/* Copies shipped files into the pool, unless they are there. */
int pool_import(const char *source, const char *destination);

/* Gives a machine its disk, and empty files to save into. */
int pool_prepare_machine(const LaunchSpec *spec);

/* Firecracker saves only the pages that changed since its last save, over what that save left, or at first
 * over the memory of the snapshot that the VM was restored from (which may be NULL). After a save that was
 * begun and not sealed, nobody knows which pages it still counts as changed, so the next one must write them
 * all. */
bool pool_has_unfinished_save(const char *machine);
int pool_begin_save(const char *machine, const char *snapshot);

/* Frees what a failed save has written. */
int pool_discard_save(const char *machine);

/* Clones a paused machine's disk, its volumes and what its VMM saved into a new snapshot, durably. A failure
 * leaves no part of the snapshot. */
int pool_seal(const char *machine, const Slots *slots, const char *snapshot, bool with_memory);

/* Clones one drive into a new snapshot, as its disk. The snapshot has nothing else. */
int pool_seal_drive(const char *path, const char *snapshot);

/* The file behind a machine's drive: 0 is its disk, and the slots follow. */
char *pool_drive_path(const char *machine, const Slots *slots, size_t drive, char out[512]);
#define DRIVE_PATH(machine, slots, drive) pool_drive_path((machine), (slots), (drive), (char[512]) {})

/* Replaces what a drive's file holds, while its VMM has it open: with a clone of the origin or, if that is
 * NULL, with an empty file system of that size. */
int pool_fill_scratch(const char *path, const char *origin, int64_t size_mib);

/* Makes an empty file system, unless the volume has one. */
int pool_make_volume(const char *volume, int64_t size_mib);

int pool_grow(const char *path, int64_t size_mib);

/* Frees ranges of the file. Each extent is an object with an offset and a length. */
int pool_punch(const char *path, const json_t *extents);

int pool_sync(const char *path);

/* Removes what the VMM saved, and makes the disk durable. The machine's VM must have ended. */
int pool_flush_machine(const char *machine);

/* Like pool_flush_machine(), but first replaces the disk and the volumes with a snapshot's. */
int pool_reset_disk(const char *machine, const Slots *slots, const char *snapshot);
int pool_reset_volume(const char *volume, const char *origin);

/* Makes an empty directory, in place of whatever an interrupted try has left there. */
int pool_make_directory(const char *path);

/* Removes a directory or a subvolume of plain files, if it exists. */
int pool_remove(const char *path);

/* Removes the entries of a directory that the array does not name. */
int pool_prune(const char *path, const json_t *keep);
