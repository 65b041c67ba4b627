/* program.c: runs other programs. Their input and output go through files in memory and not through pipes, so
 * neither side can block the other. */
#include "lib/base/program.h"

#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "lib/base/file.h"

#define QUOTED_MAX 360
#define OUTPUT_MAX (16 * MIB)
#define EXIT_NOT_RUN 127
#define WATCH_INTERVAL_MSEC 100

static int memory_file(const char *text) {
        auto_fd int fd = memfd_create("program", MFD_CLOEXEC);
        if (fd < 0 || (text && pwrite(fd, text, strlen(text), 0) < 0))
                return negative_errno();
        return TAKE_FD(fd);
}

[[noreturn]] static void become(const Program *program, const int fds[4]) {
        int moved[4];
        sigset_t none;

        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        signal(SIGPIPE, SIG_DFL);

        /* All are first copied to higher numbers, since one may have the number that another must get. */
        for (int i = 0; i < 4; i++)
                moved[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 4);
        for (int i = 0; i < 4; i++)
                if (moved[i] < 0 || dup2(moved[i], i) < 0)
                        _exit(EXIT_NOT_RUN);
        (void) close_range(4, UINT_MAX, 0);

        if (program->uid == 0 ||
            (setgroups(0, NULL) >= 0 && setgid(program->uid) >= 0 && setuid(program->uid) >= 0))
                execvp(program->argv[0], (char *const *) program->argv);
        perror("cannot run it");
        _exit(EXIT_NOT_RUN);
}

int program_start(Program *program, Fault *fault) {
        auto_fd int input = memory_file(program->input), secret = memory_file(program->secret);
        auto_fd int captured = memory_file(NULL), errors = memory_file(NULL);

        program->pid = input < 0 || secret < 0 || captured < 0 || errors < 0 ? -1 : fork();
        if (program->pid < 0)
                return fail(fault, FAULT_INTERNAL, "cannot start %s: %s", program->argv[0], strerror(errno));
        if (program->pid == 0)
                become(program, (int[]) { program->in > 0 ? program->in : input,
                                          program->out > 0 ? program->out : captured, errors, secret });

        program->captured = TAKE_FD(captured);
        program->errors = TAKE_FD(errors);
        return 0;
}

static size_t read_last_words(int fd, char out[QUOTED_MAX + 1]) {
        off_t size = lseek(fd, 0, SEEK_END);
        ssize_t count = pread(fd, out, QUOTED_MAX, MAX(size - QUOTED_MAX, 0));
        size_t length = count > 0 ? (size_t) count : 0;

        while (length > 0 && strchr(" \r\n", out[length - 1]))
                length--;
        out[length] = '\0';
        return length;
}

static int watch_until_exit(const Program *program, Fault *fault) {
        auto_fd int pidfd = checked(pidfd_open(program->pid, 0));
        int r = pidfd;

        while (r >= 0 && (r = program->watch(fault)) >= 0)
                if (poll(&(struct pollfd) { .fd = pidfd, .events = POLLIN }, 1, WATCH_INTERVAL_MSEC) > 0)
                        return 0;

        (void) kill(program->pid, SIGKILL);
        return r;
}

int program_finish(Program *program, Fault *fault) {
        auto_fd int captured = TAKE_FD(program->captured), errors = TAKE_FD(program->errors);
        char words[QUOTED_MAX + 1];
        int status, verdict = program->watch ? watch_until_exit(program, fault) : 0;

        while (waitpid(program->pid, &status, 0) < 0)
                if (errno != EINTR)
                        return negative_errno();
        if (verdict < 0)
                return verdict;

        if (program->output) {
                int r = file_load_fd(captured, OUTPUT_MAX, program->output);
                if (r < 0)
                        return r;
        }
        if (WIFSIGNALED(status)) {
                fault_set(fault, FAULT_RUNTIME, "%s was ended by signal %d", program->argv[0],
                          WTERMSIG(status));
                return WTERMSIG(status) == SIGPIPE ? -EPIPE : FAULTED;
        }
        if (WEXITSTATUS(status) == 0)
                return 0;
        if (read_last_words(errors, words) == 0 && (program->output || read_last_words(captured, words) == 0))
                return fail(fault, FAULT_RUNTIME, "%s failed with status %d", program->argv[0],
                            WEXITSTATUS(status));

        fault_set(fault, FAULT_RUNTIME, "%s failed: %s", program->argv[0], words);
        return strstr(words, strerror(EPIPE)) ? -EPIPE : FAULTED;
}

int program_run(Program *program, Fault *fault) {
        int r = program_start(program, fault);
        return r < 0 ? r : program_finish(program, fault);
}

int program_pipeline(Program *programs, size_t count, Fault *fault) {
        auto_fd int from_previous = -EBADF;
        size_t started = 0;
        int r = 0;

        for (; started < count; started++) {
                Program *program = &programs[started];
                int ends[2] = { -EBADF, -EBADF };

                r = started + 1 < count ? checked(pipe2(ends, O_CLOEXEC)) : 0;
                if (r < 0)
                        break;
                if (ends[1] >= 0)
                        program->out = ends[1];
                if (from_previous >= 0)
                        program->in = from_previous;

                r = program_start(program, fault);
                fd_close(&ends[1]);
                fd_close(&from_previous);
                from_previous = ends[0];
                if (r < 0)
                        break;
        }
        fd_close(&from_previous);

        for (size_t i = 0; i < started; i++) {
                Fault own = {};
                int result = program_finish(&programs[i], &own);
                if (result < 0 && (r >= 0 || (r == -EPIPE && result != -EPIPE))) {
                        r = result;
                        *fault = own;
                }
        }
        return r;
}
