/* scratch-pool.h: a btrfs of the test's own, in the pool's place. That takes root and a loop device, and
 * without them the tests that need it are skipped. */
#pragma once

#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <sys/mount.h>

#include "lib/base/paths.h"
#include "lib/base/program.h"
#include "unit.h"

static bool has_pool;

/* The mounts are in a namespace of this process's own, and the loop device goes with them. */
static inline int make_pool(void **) {
        has_pool = unshare(CLONE_NEWNS) >= 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) >= 0 &&
                   mount("tmpfs", "/var/lib", "tmpfs", 0, NULL) >= 0 &&
                   ATTEMPT("sh", "-ec",
                           "mkdir -p " POOL "; truncate -s 1G /var/lib/image; mkfs.btrfs -q /var/lib/image;"
                           "mount -o loop /var/lib/image " POOL);
        return 0;
}

/* Makes an empty file, and the directories that it is in. */
static inline int new_pool_file(const char *name) {
        if (!has_pool)
                skip();

        int fd = ATTEMPT("mkdir", "-p", dirname(FORMAT(POOL "/%s", name)))
                         ? open(FORMAT(POOL "/%s", name), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
                         : -1;
        if (fd < 0)
                abort();
        return fd;
}
