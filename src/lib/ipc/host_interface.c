/* host_interface.c: the definition of io.space.Host, which is all that the daemons can ask of space-hostd.
 *
 * sd-varlink refuses a call that lacks a required field, has an unknown one, or has one of the wrong type. It
 * knows nothing of values, so the handlers in src/hostd/verbs still check every ID and range. Varlink cannot
 * describe the file descriptors of a reply either, so the comments on the methods name them. To read the
 * interface on a node:
 *
 *   varlinkctl introspect /run/space/hostd.varlink io.space.Host */
#include "lib/ipc/idl.h"

/* clang-format off */
#define MACHINE IN(machine, STRING, REQUIRED, "The UUID of a sandbox, a spare or a base.")
#define VOLUMES \
        IN(volumes, OBJECT, OPTIONAL | ARRAY, "The volumes by slot: id, size_mib, read_only and is_scratch.")
#define DRIVE IN(drive, INT, REQUIRED, "0 is the disk, and the volume slots follow from 1.")
#define BACKGROUND IN(is_background, BOOL, OPTIONAL, "The VM gets only the CPU time that others leave.")
#define WRITE_LIMITS \
        IN(write_mibps, INT, OPTIONAL, "How many MiB a second the VMM may write to a disk. 0 is no limit."), \
        IN(write_iops, INT, OPTIONAL, "The same for the number of writes.")
#define POOL_NAME IN(name, STRING, REQUIRED, "snapshots/<id>, templates/<digest> or kits/<digest>.")
#define PARENT \
        IN(parent, STRING, OPTIONAL, "The directory from which the stream holds only the differences.")
#define BLOB IN(id, STRING, REQUIRED, "The upload's UUID.")

static SD_VARLINK_DEFINE_STRUCT_TYPE(Extent,
        MEMBER(offset, INT, REQUIRED, "Where it begins, in bytes."),
        MEMBER(length, INT, REQUIRED, "Its size in bytes."));

static SD_VARLINK_DEFINE_METHOD(Describe,
        OUT(pool_mib, INT, REQUIRED, "The size of the pool."),
        OUT(disks, INT, OPTIONAL, "The number of disks under the pool."),
        OUT(has_kvm, BOOL, REQUIRED, "Whether /dev/kvm can be used."),
        OUT(has_controllers, BOOL, REQUIRED, "Whether cgroups can limit a VMM."));

static SD_VARLINK_DEFINE_METHOD(Import,
        IN(digest, STRING, REQUIRED, "The SHA-256 under which the copy is kept."),
        IN(template, STRING, OPTIONAL, "A shipped template's name. Without it, the kit is copied."));

static SD_VARLINK_DEFINE_METHOD(Prune,
        IN(kits, STRING, ARRAY, "The digests of the kits to keep."),
        IN(templates, STRING, ARRAY, "The digests of the templates to keep."));

static SD_VARLINK_DEFINE_METHOD(Launch,
        MACHINE,
        VOLUMES,
        IN(driver, STRING, REQUIRED, "firecracker, qemu-kvm or qemu."),
        IN(kit, STRING, REQUIRED, "The digest of the kernel, modules and Firecracker to use."),
        IN(snapshot, STRING, OPTIONAL, "The snapshot to restore. Without it, the VM boots."),
        IN(base, STRING, OPTIONAL, "A snapshot from which to map the memory that both have in common."),
        IN(template, STRING, OPTIONAL, "A template's digest or a capture's UUID, for a first disk."),
        IN(vcpu, INT, REQUIRED, "The number of virtual CPUs."),
        IN(memory_mib, INT, REQUIRED, "The guest's memory."),
        IN(disk_mib, INT, REQUIRED, "The size to which the disk is grown."),
        IN(for_base, BOOL, OPTIONAL, "The VM will be saved as a base snapshot."),
        WRITE_LIMITS,
        BACKGROUND);

static SD_VARLINK_DEFINE_METHOD(Connect,
        MACHINE,
        VOLUMES,
        IN(control, BOOL, OPTIONAL, "Also pass a connection to the VMM's API."));

static SD_VARLINK_DEFINE_METHOD(OpenSocket, MACHINE);

static SD_VARLINK_DEFINE_METHOD(ListGateways,
        IN(machine, STRING, OPTIONAL, "List only this machine's gateway."),
        IN(uid, INT, OPTIONAL, "List only the gateway with this UID."),
        OUT(gateways, OBJECT, ARRAY, "Each has its machine and its uid."));

static SD_VARLINK_DEFINE_METHOD(KillGateway, MACHINE);

static SD_VARLINK_DEFINE_METHOD(SetCpu,
        MACHINE,
        VOLUMES,
        IN(vcpu, INT, REQUIRED, "The quota, in CPUs."),
        BACKGROUND);

static SD_VARLINK_DEFINE_METHOD(LimitWrites, MACHINE, WRITE_LIMITS);

static SD_VARLINK_DEFINE_METHOD(MeasureVmm,
        MACHINE,
        OUT(io_bytes, INT, REQUIRED, "All that the VMM has read and written."),
        OUT(resident_mib, INT, REQUIRED, "The memory that it holds."),
        OUT(waits_for_disk, BOOL, REQUIRED, "Whether one of its threads is in an uninterruptible sleep."));

static SD_VARLINK_DEFINE_METHOD(WatchPool,
        IN(revision, INT, OPTIONAL, "The revision that the caller has seen."),
        IN(crowding, STRING, OPTIONAL | ARRAY, "The machines to hold as if the pool were low."),
        OUT(revision, INT, REQUIRED, "Changes with is_low and with held."),
        OUT(is_low, BOOL, REQUIRED, "Whether less than the reserve is left."),
        OUT(size_mib, INT, REQUIRED, "The size of the pool."),
        OUT(free_mib, INT, REQUIRED, "Its free space."),
        OUT(reserve_mib, INT, REQUIRED, "Its reserve."),
        OUT(state_size_mib, INT, REQUIRED, "The size of the file system that has the node's state."),
        OUT(state_free_mib, INT, REQUIRED, "Its free space."),
        OUT(held, STRING, ARRAY, "The machines that are frozen for lack of room."));

static SD_VARLINK_DEFINE_METHOD(CheckRoom,
        IN(machine, STRING, OPTIONAL, "Fail only if this machine's VM is frozen."));

static SD_VARLINK_DEFINE_METHOD(ClaimRoom,
        MACHINE,
        IN(mib, INT, REQUIRED, "How much the VM may write."),
        IN(is_promised, BOOL, OPTIONAL, "The room must exist, and is kept from everybody else."),
        IN(may_use_reserve, BOOL, OPTIONAL, "The room may come out of the pool's reserve."));

static SD_VARLINK_DEFINE_METHOD(Measure,
        IN(names, STRING, ARRAY, "Each is <area>/<id or digest>, or machines/<id>/volume<slot>.img."),
        IN(without, STRING, OPTIONAL | ARRAY, "More such names, whose extents are left out."),
        OUT(bytes, INT, OPTIONAL, "The room that they hold. It is missing if none of them exists."));

static SD_VARLINK_DEFINE_METHOD(PrepareSave,
        MACHINE,
        VOLUMES,
        IN(snapshot, STRING, OPTIONAL, "The snapshot over whose memory the changed pages are written."),
        OUT(is_full, BOOL, REQUIRED, "Whether the VMM must save all pages, and not only changed ones."));

static SD_VARLINK_DEFINE_METHOD(DiscardSave, MACHINE, VOLUMES);

static SD_VARLINK_DEFINE_METHOD(Seal,
        MACHINE,
        VOLUMES,
        IN(snapshot, STRING, REQUIRED, "The new snapshot's UUID."),
        IN(drive, INT, OPTIONAL, "Clone only this drive, as the snapshot's disk."),
        IN(is_stopped, BOOL, OPTIONAL, "There is no saved memory to clone."));

static SD_VARLINK_DEFINE_METHOD(Kill, MACHINE, VOLUMES);

static SD_VARLINK_DEFINE_METHOD(ResetDisk,
        MACHINE,
        VOLUMES,
        IN(snapshot, STRING, REQUIRED, "The snapshot whose drives are cloned."));

static SD_VARLINK_DEFINE_METHOD(RemoveMachine, MACHINE, VOLUMES);

static SD_VARLINK_DEFINE_METHOD(RemoveSnapshot,
        IN(snapshot, STRING, REQUIRED, "The snapshot's UUID."));

static SD_VARLINK_DEFINE_METHOD(Punch,
        MACHINE,
        VOLUMES,
        DRIVE,
        SD_VARLINK_FIELD_COMMENT("The ranges that the guest reported as free."),
        SD_VARLINK_DEFINE_INPUT_BY_TYPE(extents, Extent, ARRAY));

static SD_VARLINK_DEFINE_METHOD(Grow,
        MACHINE,
        VOLUMES,
        DRIVE,
        IN(size_mib, INT, REQUIRED, "The new size."));

static SD_VARLINK_DEFINE_METHOD(FillScratch,
        MACHINE,
        VOLUMES,
        DRIVE,
        IN(image, STRING, OPTIONAL, "The snapshot's UUID or the template's digest whose disk it gets a clone of."),
        IN(size_mib, INT, REQUIRED, "Without an image, the size of the empty file system that it gets."));

static SD_VARLINK_DEFINE_METHOD(MakeVolume,
        IN(id, STRING, REQUIRED, "The volume's UUID."),
        IN(size_mib, INT, REQUIRED, "Its size."));

static SD_VARLINK_DEFINE_METHOD(RemoveStored,
        IN(area, STRING, REQUIRED, "volumes or blobs."),
        IN(id, STRING, REQUIRED, "The UUID of the volume or the upload."));

static SD_VARLINK_DEFINE_METHOD(WriteBlob,
        BLOB,
        IN(size, INT, OPTIONAL, "The bytes that will come, for which the pool must have room."));

static SD_VARLINK_DEFINE_METHOD(ReadBlob, BLOB);
static SD_VARLINK_DEFINE_METHOD(Find, POOL_NAME);
static SD_VARLINK_DEFINE_METHOD(ReadParcel, POOL_NAME, PARENT);
static SD_VARLINK_DEFINE_METHOD(WriteParcel, POOL_NAME, PARENT);

static SD_VARLINK_DEFINE_METHOD(CopyVolume,
        IN(id, STRING, REQUIRED, "The volume's UUID."),
        IN(snapshot, STRING, REQUIRED, "The snapshot's UUID."),
        IN(size_mib, INT, OPTIONAL, "The volume's size, in case it has no file yet."),
        IN(restores, BOOL, OPTIONAL, "Clone the snapshot into the volume."));

static SD_VARLINK_DEFINE_METHOD(Sweep,
        IN(machines, STRING, ARRAY, "The machines to keep."),
        IN(snapshots, STRING, ARRAY, "The snapshots to keep."),
        IN(volumes, STRING, ARRAY, "The volumes to keep."),
        IN(ends_all, BOOL, OPTIONAL, "Also end the VMs of the machines that are kept."));

SD_VARLINK_DEFINE_INTERFACE(Host, "io.space.Host",
        SD_VARLINK_INTERFACE_COMMENT("The VMs and the pool of one node. Every method is safe to repeat."),
        LIST_TYPE(Extent, "A range of a drive."),
        LIST_METHOD(Describe, "Says what the host offers."),
        LIST_METHOD(Import, "Copies the shipped kit, or a shipped template, into the pool."),
        LIST_METHOD(Prune, "Removes the kits and templates that are not listed."),
        LIST_METHOD(Launch, "Starts or replaces a machine's VMM. Passes its pidfd and its console."),
        LIST_METHOD(Connect, "Passes the pidfd of a machine's VMM."),
        LIST_METHOD(OpenSocket, "Passes a TCP socket from which only the machine's guest can be dialled."),
        LIST_METHOD(ListGateways, "Lists the gateways that run."),
        LIST_METHOD(KillGateway, "Ends a machine's gateway. The guest's next packet starts another."),
        LIST_METHOD(SetCpu, "Changes a VMM's share of CPU time."),
        LIST_METHOD(LimitWrites, "Changes how fast a VMM may write."),
        LIST_METHOD(MeasureVmm, "Says how much a machine's VMM has done, and what it holds."),
        LIST_METHOD(WatchPool, "Waits a few seconds for a change in the pool's room, and describes it."),
        LIST_METHOD(CheckRoom, "Fails with ENOSPC if the pool is low."),
        LIST_METHOD(ClaimRoom, "Lets a VM write to a low pool, until the passed pipe is closed."),
        LIST_METHOD(Measure, "Adds up the extents that some of the pool's files hold, each once."),
        LIST_METHOD(PrepareSave, "Prepares the files into which a VMM saves."),
        LIST_METHOD(DiscardSave, "Frees what a failed save has written."),
        LIST_METHOD(Seal, "Clones a paused or stopped machine's files into a new snapshot."),
        LIST_METHOD(Kill, "Ends a machine's VM, and keeps its disk."),
        LIST_METHOD(ResetDisk, "Ends a machine's VM, and replaces its disk and volumes with a snapshot's."),
        LIST_METHOD(RemoveMachine, "Ends a machine's VM, and removes its files."),
        LIST_METHOD(RemoveSnapshot, "Removes a snapshot's files."),
        LIST_METHOD(Punch, "Frees ranges of a paused VM's drive."),
        LIST_METHOD(Grow, "Grows a drive of a VM that runs."),
        LIST_METHOD(FillScratch, "Puts a file system into an empty volume slot of a VM that runs."),
        LIST_METHOD(MakeVolume, "Makes a volume's empty file system, unless it has one."),
        LIST_METHOD(RemoveStored, "Removes a volume or an upload."),
        LIST_METHOD(WriteBlob, "Passes a socket that stores an upload."),
        LIST_METHOD(ReadBlob, "Passes a socket that gives an upload back."),
        LIST_METHOD(Find, "Fails with ENOENT unless the pool has the directory."),
        LIST_METHOD(ReadParcel, "Passes a stream of a directory, and a pipe for the outcome."),
        LIST_METHOD(WriteParcel, "Passes a socket that takes such a stream, and a pipe for the outcome."),
        LIST_METHOD(CopyVolume, "Clones a volume into a snapshot, or back."),
        LIST_METHOD(Sweep, "Removes the machines, snapshots and volumes that are not listed."));
/* clang-format on */
