/* overlay.h: makes Firecracker map ranges of its base's memory over those of its own snapshot. memory.h says
 * why. It is a part of the write guard, since only a tracer can make a call in another process's name.
 *
 * Firecracker loads memory from one file, or through userfaultfd, which would give each VM a copy of every
 * page that it reads. So the guard stops it when it has mapped that file, before it has touched a page, and
 * has it make some more mappings. */
#pragma once

#include <sys/mman.h>
#include <sys/types.h>
#include <sys/user.h>

/* The flags with which Firecracker maps a snapshot's memory, and nothing else. */
#define MEMORY_MAP_FLAGS (MAP_PRIVATE | MAP_NORESERVE)

/* Each range costs two stops of the VMM. */
#define OVERLAY_RANGES_MAX 256

/* For a thread that is stopped at the return from such a call, with those registers. The plan is a file with
 * an array of FileRange. After a failure the VMM must not go on. */
int overlay_base(pid_t thread, const struct user_regs_struct *registers, int plan);
