/* job_vm.h: what several steps do to a job's VM: give the sandbox a new one, and freeze and thaw
 * its guest. */
#pragma once

#include "worker/operations/job.h"

/* Fails at once, with the cause, on a node where a boot would fail only at its deadline. */
int require_working_driver(Job *job);

/* Both give the sandbox a new VM, and activate its guest. restore_from() gives -ENOEXEC if the VMM does not
 * take the snapshot. */
int restore_from(Job *job, const Snapshot *snapshot);
int boot_from_disk(Job *job);

/* Gives the guest of the sandbox's spare its identity and a new token, in place of the old one. */
int activate_spare(Job *job);

/* Freezes the guest and gets its writes onto its disk. A paused guest runs for this, but its users' processes
 * stay frozen. A guest that does not do it in time is no failure, and the job's message says so. -ENOSPC if a
 * hold keeps it from running. */
int sync_guest(Job *job);

/* Lets the vCPUs and the guest's processes run again. Returns as guest_activate() does. */
int thaw_guest(Job *job, Fault *fault);

int apply_cpu_quota(Job *job);

/* Returns once the sandbox's gateway, if it has one, goes by the network policy that is stored now. */
int refresh_gateway(Job *job);

/* The number of the drive that holds the volume. 0, which is the disk, if none does. */
size_t drive_of_volume(const json_t *volumes, const char *volume);
