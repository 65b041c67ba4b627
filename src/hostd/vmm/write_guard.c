/* write_guard.c: space-write-guard MACHINE PID UID, the tracer of one VMM. guard.h explains the mechanism.
 *
 * It gives up all privileges before the VMM is executed. It trusts nothing of the VMM: it reads its registers
 * and the names of its open files, and never its memory. It also makes the mappings of overlay.h. */
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "hostd/isolation/uid.h"
#include "hostd/vmm/guard.h"
#include "hostd/vmm/overlay.h"
#include "lib/host/jail.h"

static const char *machine;

/* The guard's exit kills the VMM, which for the guest is a power cut: all that it had synced is kept. */
static _Noreturn void end_vm(const char *why) {
        (void) fprintf(stderr, "<3>Ending the VM of %s: %s\n", machine, why);
        _exit(EXIT_FAILURE);
}

/* Returns 1 if the name of the thread's open file has that part. */
static int name_has(pid_t thread, unsigned long long fd, const char *part) {
        char link[64], name[256] = {};

        (void) snprintf(link, sizeof(link), "/proc/%d/fd/%u", thread, (unsigned) fd);
        return readlink(link, name, sizeof(name) - 1) < 0 ? negative_errno() : strstr(name, part) != NULL;
}

/* Only drives are guarded. The VMM's other files are those of a save, which should fail instead of
 * waiting. */
static bool may_be_drive(pid_t thread, unsigned long long fd) {
        return name_has(thread, fd, ".img") != 0;
}

static void inspect_mapping(pid_t thread, const struct user_regs_struct *registers) {
        if ((long long) registers->rax > 0 && name_has(thread, registers->r8, JAIL_MEMORY) > 0 &&
            overlay_base(thread, registers, GUARD_OVERLAY_FD) < 0)
                end_vm("the memory of its base could not be mapped");
}

static void inspect_result(pid_t thread) {
        struct user_regs_struct registers;

        if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) < 0)
                return; /* It is being killed. */

        if (registers.orig_rax == SYS_mmap) {
                inspect_mapping(thread, &registers);
                return;
        }

        long long result = (long long) registers.rax;
        if ((result != -ENOSPC && result != -EDQUOT) || !may_be_drive(thread, registers.rdi))
                return;

        /* btrfs reserves room for data and metadata when it accepts a write, so a flush should never lack
         * any. If one does, the kernel may have dropped the data, and a second try would then succeed without
         * it. */
        if (registers.orig_rax == SYS_fsync || registers.orig_rax == SYS_fdatasync)
                end_vm("the pool had no room to flush its drive");

        /* The thread meets the freezer on its way out of the kernel, before it can make the call again. */
        registers.rax = registers.orig_rax;
        registers.rip -= SYSCALL_INSTRUCTION_SIZE;
        if (pwrite(GUARD_FREEZER_FD, "1", 1, 0) < 0 || ptrace(PTRACE_SETREGS, thread, NULL, &registers) < 0)
                end_vm("it cannot be held, and the pool is full");
}

/* The VMM is the first process of its PID namespace, and while such a process is traced, the kernel does not
 * let a fault kill it. The first fault is passed on, since the VMM may have a handler that reports it. */
static void count_fault(int number) {
        static bool has_faulted;

        if (number != SIGSEGV && number != SIGBUS && number != SIGILL && number != SIGFPE &&
            number != SIGTRAP)
                return;
        if (has_faulted)
                end_vm("its VMM has crashed");
        has_faulted = true;
}

static void handle_stop(pid_t thread, int status) {
        int number = WSTOPSIG(status), event = status >> 16;
        enum __ptrace_request request = PTRACE_CONT;
        long passed_on = 0;

        if (event == PTRACE_EVENT_SECCOMP)
                request = PTRACE_SYSCALL; /* This stops it again when the call returns. */
        else if (number == SYSCALL_STOP)
                inspect_result(thread);
        else if (event == PTRACE_EVENT_STOP && number != SIGTRAP)
                request = PTRACE_LISTEN; /* Someone has stopped the VMM, and it stays so until SIGCONT. */
        else if (event == 0) {
                count_fault(number);
                passed_on = number;
        }
        (void) ptrace(request, thread, NULL, passed_on);
}

/* The effective IDs are the VMM's, which is what it takes to list its open files. The real and the saved user
 * are the guard's own, so that the VMM has no right to signal it. */
static int drop_privileges(uid_t vmm) {
        uid_t own = uid_of_guard(vmm);

        return setgroups(0, NULL) < 0 || setresgid(own, vmm, own) < 0 ? -1 : setresuid(own, vmm, own);
}

int main(int argc, char **argv) {
        static const long options = PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                                    PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD;

        if (argc != 4)
                return EXIT_FAILURE;

        machine = argv[1];
        if (ptrace(PTRACE_SEIZE, (pid_t) strtol(argv[2], NULL, 10), NULL, options) < 0 ||
            drop_privileges((uid_t) strtoul(argv[3], NULL, 10)) < 0 || write(GUARD_READY_FD, "", 1) < 0 ||
            close(GUARD_READY_FD) < 0)
                end_vm(strerror(errno));

        for (;;) {
                int status;

                pid_t thread = waitpid(-1, &status, __WALL);
                if (thread < 0 && errno != EINTR)
                        return errno == ECHILD ? EXIT_SUCCESS : EXIT_FAILURE;
                if (thread > 0 && WIFSTOPPED(status))
                        handle_stop(thread, status);
        }
}
