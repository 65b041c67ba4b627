/* thrash.c: ends the livelock of a guest that is almost out of memory.
 *
 * Near its limit, the kernel evicts the code that running programs need and reads it back, over and over.
 * That counts as progress, so its OOM killer may not step in for minutes. The agent watches the memory
 * pressure of the users' cgroup, and calls the OOM killer itself. */
#include "agent/boot/boot.h"

#include <sys/epoll.h>

#include "agent/process/cgroup.h"
#include "lib/base/file.h"

/* This fires when some task has waited for memory for 300 ms of a second, and at most once a second. */
#define STALL_TRIGGER "some 300000 1000000"
#define STALLS_APART_MAX (3 * SEC)

/* With more room than this for the page cache, a stall is only heavy I/O. */
#define SQUEEZED_ROOM ((int64_t) (32 * MIB))

static bool is_squeezed(void) {
        int64_t max, used, file, shared;

        return file_read_number(AT_FDCWD, USERS_FILE("/memory.max"), "", &max) >= 0 &&
               file_read_number(AT_FDCWD, USERS_FILE("/memory.current"), "", &used) >= 0 &&
               file_read_number(AT_FDCWD, USERS_FILE("/memory.stat"), "file ", &file) >= 0 &&
               file_read_number(AT_FDCWD, USERS_FILE("/memory.stat"), "shmem ", &shared) >= 0 &&
               (max - used) + (file - shared) < SQUEEZED_ROOM;
}

static int on_stall(sd_event_source *, int, uint32_t, void *) {
        static usec_t last_stall;

        if (!is_squeezed())
                return 0;

        /* One stall is tolerated. At the second, the kernel's OOM killer is asked to pick a victim. */
        bool again = last_stall > 0 && monotonic() - last_stall < STALLS_APART_MAX;
        last_stall = again ? 0 : monotonic();
        if (again)
                (void) file_write(AT_FDCWD, "/proc/sysrq-trigger", "f");
        return 0;
}

int thrash_watch(sd_event *event) {
        auto_fd int fd = open(USERS_FILE("/memory.pressure"), O_RDWR | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || write(fd, STALL_TRIGGER, sizeof(STALL_TRIGGER)) < 0)
                return negative_errno();

        return sd_event_add_io(event, NULL, TAKE_FD(fd), EPOLLPRI, on_stall, NULL);
}
