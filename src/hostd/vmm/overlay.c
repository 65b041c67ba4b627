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

#define LONG_RUN_MIN MIB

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
                char text[2 * sizeof(long)];
                long words[2];
        } path = { JAIL_BASE_MEMORY };
        static_assert(sizeof(JAIL_BASE_MEMORY) <= sizeof(path));

        registers.rdi = registers.rsp - RED_ZONE - sizeof(path);
        registers.rsi = O_RDONLY | O_CLOEXEC;
        for (size_t i = 0; i < ELEMENTSOF(path.words); i++)
                if (ptrace(PTRACE_POKEDATA, thread, registers.rdi + i * sizeof(long), path.words[i]) < 0)
                        return negative_errno();
        return call(thread, registers, SYS_open, ret_fd);
}

/* Firecracker maps the file in several regions if the memory is large. This sets a call's first two arguments
 * to the range's part of this region, and returns that part. */
static FileRange aim_at(FileRange range, Registers *registers) {
        FileRange region = { registers->r9, registers->rsi };
        uint64_t offset = MAX(range.offset, region.offset), end = MIN(range_end(range), range_end(region));

        registers->rdi = registers->rax + (offset - region.offset);
        registers->rsi = offset < end ? end - offset : 0;
        return (FileRange) { offset, registers->rsi };
}

static int map_range(pid_t thread, Registers registers, long long fd, FileRange range) {
        FileRange part = aim_at(range, &registers);
        long long result = 0;

        registers.r10 |= MAP_FIXED;
        registers.r8 = (unsigned long long) fd;
        registers.r9 = part.offset;

        int r = part.size > 0 ? call(thread, registers, SYS_mmap, &result) : 0;
        return r < 0 ? r : (int) MIN(result, 0);
}

static int advise(pid_t thread, Registers registers, FileRange range, unsigned advice) {
        FileRange part = aim_at(range, &registers);

        registers.rdx = advice;
        return part.size > 0 ? call(thread, registers, SYS_madvise, &(long long) { 0 }) : 0;
}

/* What lies between two shared ranges stays the snapshot's own. Around a short run of that, the file has
 * little but pages that are mapped from the base, so the kernel reads around a fault only in the long ones.
 */
static int map_ranges(pid_t thread, const Registers *registers, long long fd, const FileRange *ranges,
                      size_t count) {
        const FileRange all = { 0, registers->r9 + registers->rsi };

        int r = advise(thread, *registers, all, MADV_RANDOM);
        for (size_t i = 0; r >= 0 && i <= count; i++) {
                uint64_t from = i > 0 ? range_end(ranges[i - 1]) : 0,
                         to = i < count ? ranges[i].offset : all.size;

                if (to >= from + LONG_RUN_MIN)
                        r = advise(thread, *registers, (FileRange) { from, to - from }, MADV_NORMAL);
                if (r >= 0 && i < count)
                        r = map_range(thread, *registers, fd, ranges[i]);
        }
        return r;
}

int overlay_base(pid_t thread, const Registers *registers, int plan) {
        FileRange ranges[OVERLAY_RANGES_MAX];
        Registers closing = *registers;
        long long fd = -EBADF;

        ssize_t size = pread(plan, ranges, sizeof(ranges), 0);
        int r = size < 0 ? negative_errno() : open_base(thread, *registers, &fd);
        if (r < 0 || fd < 0)
                return r < 0 ? r : (int) fd;

        r = map_ranges(thread, registers, fd, ranges, (size_t) size / sizeof(FileRange));
        closing.rdi = (unsigned long long) fd;
        if (r >= 0)
                r = call(thread, closing, SYS_close, &fd);
        return r < 0 ? r : checked(ptrace(PTRACE_SETREGS, thread, NULL, registers));
}
