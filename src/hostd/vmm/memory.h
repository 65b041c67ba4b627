/* memory.h: keeps a Firecracker wake from reading, and from holding, more memory than it needs.
 *
 * Firecracker maps a snapshot's memory file privately, and the guest's first touch of each page reads it from
 * there. A sandbox's own file is mostly a reflink of its base's. But files that share blocks do not share the
 * page cache, and btrfs reads 4 MiB around each page that is missing. Two things prevent most of that.
 *
 * The ranges that the sandbox has not changed are mapped from the base's file, whose pages all of the
 * template's sandboxes share. The launch plans this, and the write guard has the VMM do it (overlay.h). Both
 * files have the same bytes there, so nothing that is saved later depends on the base.
 *
 * A save records the working set: the pages that the VM has used since it was restored. The next launch asks
 * for them all at once, and the disk reads them while the VMM starts. That record is only a hint.
 *
 * These functions may wait for the disk, so call them in a child. */
#pragma once

#include "hostd/host.h"
#include "hostd/pool/ranges.h"

/* Writes the working set of a VMM that was restored into its machine's directory, for the next seal. */
int memory_record_working_set(const char *machine, pid_t vmm);

/* Appends the working set of a process, as ranges of the memory file that it maps. */
int memory_list_resident(pid_t process, Buffer *ranges);

/* Writes the ranges to map from the base to spec->overlay, sets spec->shares_base if there are any, and
 * begins to read the working set. Where any of that fails, the VM runs all the same. */
void memory_prepare(LaunchSpec *spec);
