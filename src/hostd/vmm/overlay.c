/* overlay.c: makes system calls in a thread that is traced, by winding it back to the instruction with which
 * it made its last one. */
#include "hostd/vmm/overlay.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "hostd/pool/ranges.h"
#include "hostd/vmm/guard.h"
#include "lib/host/jail.h"

/* A function may use this much below the stack pointer. */
#define RED_ZONE 128

typedef struct user_regs_struct Registers;

static int await_syscall_stop(pid_t thread) {
        int status;

        if (ptrace(PTRACE_SYSCALL, thread, NULL, 0) < 0 || waitpid(thread, &status, __WALL) < 0)
                return negative_errno();
        return WIFSTOPPED(status) && WSTOPSIG(status) == SYSCALL_STOP ? 0 : -EINTR;
}

/* The registers hold the arguments. The call's own result, which may be an error, goes to ret. */
static int call(pid_t thread, Registers registers, unsigned long long number, long long *ret) {
        registers.rax = number;
        registers.rip -= SYSCALL_INSTRUCTION_SIZE;

        int r = checked(ptrace(PTRACE_SETREGS, thread, NULL, &registers));
        if (r >= 0)
                r = await_syscall_stop(thread); /* The entry. */
        if (r >= 0)
                r = await_syscall_stop(thread);
        if (r >= 0)
                r = checked(ptrace(PTRACE_GETREGS, thread, NULL, &registers));
        *ret = (long long) registers.rax;
        return r;
}

static int open_base(pid_t thread, Registers registers, long long *ret_fd) {
        static const union {
                char text[sizeof(JAIL_BASE_MEMORY)];
                long words[sizeof(JAIL_BASE_MEMORY) / sizeof(long) + 1];
        } path = { JAIL_BASE_MEMORY };

        registers.rdi = registers.rsp - RED_ZONE - sizeof(path);
        registers.rsi = O_RDONLY | O_CLOEXEC;
        for (size_t i = 0; i < ELEMENTSOF(path.words); i++)
                if (ptrace(PTRACE_POKEDATA, thread, registers.rdi + i * sizeof(long), path.words[i]) < 0)
                        return negative_errno();
        return call(thread, registers, SYS_open, ret_fd);
}

/* Firecracker maps the file in several regions if the memory is large, so the range is cut to this one. */
static int map_range(pid_t thread, Registers registers, long long fd, FileRange range) {
        FileRange region = { registers.r9, registers.rsi };
        uint64_t offset = MAX(range.offset, region.offset), end = MIN(range_end(range), range_end(region));
        long long result;

        if (offset >= end)
                return 0;

        registers.rdi = registers.rax + (offset - region.offset);
        registers.rsi = end - offset;
        registers.r10 |= MAP_FIXED;
        registers.r8 = (unsigned long long) fd;
        registers.r9 = offset;

        int r = call(thread, registers, SYS_mmap, &result);
        return r < 0 ? r : (int) MIN(result, 0);
}

int overlay_base(pid_t thread, const Registers *registers, int plan) {
        FileRange ranges[OVERLAY_RANGES_MAX];
        Registers closing = *registers;
        long long fd = -EBADF;

        ssize_t size = pread(plan, ranges, sizeof(ranges), 0);
        int r = size < 0 ? negative_errno() : open_base(thread, *registers, &fd);
        if (r < 0 || fd < 0)
                return r < 0 ? r : (int) fd;

        for (size_t i = 0; r >= 0 && i < (size_t) size / sizeof(FileRange); i++)
                r = map_range(thread, *registers, fd, ranges[i]);

        closing.rdi = (unsigned long long) fd;
        if (r >= 0)
                r = call(thread, closing, SYS_close, &fd);
        return r < 0 ? r : checked(ptrace(PTRACE_SETREGS, thread, NULL, registers));
}
