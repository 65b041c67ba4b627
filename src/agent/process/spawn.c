/* spawn.c: forks a command, with its pipes or terminal, cgroup, user, directory and environment.
 *
 * Everything that touches the guest's files happens in the child, since users control them and the agent must
 * not hang. The child reports a failure on a pipe. Accounts come from /etc/passwd alone, because a static
 * program has no NSS. */
#include "agent/process/spawn.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <termios.h>

#include "agent/identity.h"
#include "agent/process/cgroup.h"
#include "lib/agent/protocol.h"
#include "lib/base/text.h"

#define GROUPS_MAX 256
#define OPEN_FILES_SOFT 65536
#define OPEN_FILES_HARD 524288

static _Noreturn void give_up(int report, const char *reason, const char *what, const char *name, int error) {
        SpawnFailure failure = {};

        text_set(failure.reason, "%s", reason);
        text_set(failure.message, "%s \"%.300s\": %s", what, name, error ? strerror(error) : "no such user");
        _exit(write(report, &failure, sizeof(failure)) < 0 ? 126 : 127);
}

const struct passwd *find_account(const char *name) {
        static const struct passwd root = { .pw_name = "root", .pw_dir = "/root", .pw_shell = "/bin/sh" };
        auto_file FILE *file = fopen("/etc/passwd", "re");

        for (const struct passwd *user = file ? fgetpwent(file) : NULL; user; user = fgetpwent(file))
                if (streq(user->pw_name, name) || streq(FORMAT("%u", user->pw_uid), name))
                        return user;
        return STR_IN_SET(name, "root", "0") ? &root : NULL;
}

const struct group *find_group(const char *name) {
        auto_file FILE *file = fopen("/etc/group", "re");

        for (const struct group *group = file ? fgetgrent(file) : NULL; group; group = fgetgrent(file))
                if (streq(group->gr_name, name) || streq(FORMAT("%u", group->gr_gid), name))
                        return group;
        return NULL;
}

const struct passwd *find_user(const char *name) {
        static struct passwd user;
        static char own_name[256];
        const char *group_name = startswith(strchr(name, ':'), ":");
        const struct passwd *account =
                find_account(text_set(own_name, "%.*s", (int) strcspn(name, ":"), name));
        const struct group *group = group_name ? find_group(group_name) : NULL;
        int64_t uid = 0, gid = 0;

        if ((!account && parse_decimal(own_name, INT32_MAX, &uid) < 0) ||
            (group_name && !group && parse_decimal(group_name, INT32_MAX, &gid) < 0))
                return NULL;

        user = account ? *account
                       : (struct passwd) { .pw_name = own_name,
                                           .pw_uid = (uid_t) uid,
                                           .pw_dir = "/",
                                           .pw_shell = "/bin/sh" };
        if (group_name)
                user.pw_gid = group ? group->gr_gid : (gid_t) gid;
        return &user;
}

int join_groups_of(const struct passwd *user) {
        gid_t groups[GROUPS_MAX] = { user->pw_gid };
        size_t count = 1;
        auto_file FILE *file = fopen("/etc/group", "re");

        for (const struct group *group = file ? fgetgrent(file) : NULL; group; group = fgetgrent(file))
                if (count < GROUPS_MAX && str_in_list(user->pw_name, (const char *const *) group->gr_mem))
                        groups[count++] = group->gr_gid;

        return setgroups(count, groups) < 0 ? -1 : setgid(user->pw_gid);
}

static int become_user(const struct passwd *user) {
        return join_groups_of(user) < 0 ? -1 : setuid(user->pw_uid);
}

void close_all_but(int fd, int other) {
        unsigned low = (unsigned) MIN(fd, other), high = (unsigned) MAX(fd, other);

        /* close_range() refuses an empty range, which does no harm. */
        (void) close_range(3, low - 1, 0);
        (void) close_range(low + 1, high - 1, 0);
        (void) close_range(high + 1, UINT_MAX, 0);
}

/* Gives the streams to the user, so that the command can open them again, for example as /dev/stdout. */
static int hand_over_streams(const struct passwd *user, bool has_input) {
        for (int fd = has_input ? STDIN_FILENO : STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
                if (fchown(fd, user->pw_uid, user->pw_gid) < 0)
                        return -1;
        return 0;
}

static void export_all(json_t *variables) {
        const char *name;
        json_t *value;

        json_object_foreach(variables, name, value)
                if (json_is_string(value))
                        setenv(name, json_string_value(value), true);
}

static void set_environment(const struct passwd *user, const json_t *start, const json_t *activation) {
        clearenv();
        setenv("PATH", GUEST_DEFAULT_PATH, true);
        setenv("LANG", "C.UTF-8", true);
        setenv("HOME", user->pw_dir, true);
        setenv("USER", user->pw_name, true);
        setenv("LOGNAME", user->pw_name, true);
        setenv("SHELL", user->pw_shell, true);
        if (field(start, "pty"))
                setenv("TERM", "xterm-256color", true);
        export_all(field(activation, "env"));
        export_all(field(start, "env"));
        if (field(field(activation, "env"), "PATH") || field(field(start, "env"), "PATH"))
                setenv(GIVEN_PATH,
                       field_text_or(field(start, "env"), "PATH",
                                     field_text_or(field(activation, "env"), "PATH", "")),
                       true);
}

static _Noreturn void run_child(const json_t *start, const json_t *activation, uint64_t group, int report,
                                int in, int out, int err) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        setsid();
        (void) setrlimit(RLIMIT_NOFILE, &(struct rlimit) { OPEN_FILES_SOFT, OPEN_FILES_HARD });

        const json_t *command = field(start, "command");
        const char **arguments = calloc(json_array_size(command) + 1, sizeof(char *));
        const char *program = json_string_value(json_array_get(command, 0));
        if (!arguments || !program)
                give_up(report, "spawn_failed", "cannot prepare", "the command", arguments ? EINVAL : ENOMEM);
        for (size_t i = 0; i < json_array_size(command); i++)
                arguments[i] = json_string_value(json_array_get(command, i));

        /* The agent's sockets are closed before the child enters its cgroup, where it may be frozen and would
         * keep them open. */
        if (dup2(in < 0 ? open("/dev/null", O_RDONLY) : in, STDIN_FILENO) < 0 ||
            dup2(out, STDOUT_FILENO) < 0 || dup2(err, STDERR_FILENO) < 0)
                give_up(report, "spawn_failed", "cannot prepare", program, errno);
        close_all_but(report, report);
        if ((field(start, "pty") && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) || cgroup_enter(group) < 0)
                give_up(report, "spawn_failed", "cannot prepare", program, errno);

        identity_update_hosts(field_text_or(activation, "hostname", ""));

        const char *name = field_text_or(start, "user", field_text_or(activation, "user", "root"));
        const struct passwd *user = find_user(name);
        if (!user || hand_over_streams(user, in >= 0) < 0 || become_user(user) < 0)
                give_up(report, "unknown_user", "cannot run as", name, user ? errno : 0);

        /* The child enters its home first, so that a relative directory starts there. An account may have no
         * home. */
        const char *directory = field_text(start, "cwd"), *workdir = field_text(activation, "workdir");
        if (streq(directory, "~") || startswith(directory, "~/"))
                directory = directory[1] && directory[2] ? directory + 2 : ".";
        if ((chdir(user->pw_dir) < 0 && chdir("/") < 0) || (directory && chdir(directory) < 0))
                give_up(report, "bad_cwd", "cannot enter the directory", directory ? directory : "/", errno);

        /* A default that has been removed must not stop every command. */
        if (!directory && workdir)
                (void) !chdir(workdir);

        set_environment(user, start, activation);
        execvp(program, (char *const *) arguments);

        /* The E2B SDKs run every command through /bin/bash, and not every image has it. */
        if (errno == ENOENT && streq(program, "/bin/bash")) {
                arguments[0] = "/bin/sh";
                execv(arguments[0], (char *const *) arguments);
        }
        give_up(report, errno == ENOENT ? "executable_not_found" : "not_executable", "cannot execute",
                program, errno);
}

/* The agent's end does not block. */
static int make_pipe(int *ret_own, int *ret_child, bool child_reads) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();

        *ret_own = ends[child_reads];
        *ret_child = ends[!child_reads];
        return checked(fcntl(*ret_own, F_SETFL, O_NONBLOCK));
}

static int make_terminal(const json_t *pty, int *ret_output, int *ret_input, int *ret_child) {
        struct winsize size = terminal_size(pty);
        struct termios modes;

        *ret_output = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
        if (*ret_output < 0 || ioctl(*ret_output, TIOCSPTLCK, &(int) { 0 }) < 0 ||
            ioctl(*ret_output, TIOCSWINSZ, &size) < 0)
                return negative_errno();

        *ret_child = ioctl(*ret_output, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        *ret_input = fcntl(*ret_output, F_DUPFD_CLOEXEC, 0);
        if (*ret_child < 0 || *ret_input < 0 || tcgetattr(*ret_child, &modes) < 0)
                return negative_errno();

        /* So that a backspace takes a whole character. */
        modes.c_iflag |= IUTF8;
        return checked(tcsetattr(*ret_child, TCSANOW, &modes));
}

int spawn_command(const json_t *start, const json_t *activation, uint64_t group, Spawned *ret) {
        auto_fd int report = -EBADF, in = -EBADF, out = -EBADF, err = -EBADF;
        auto_fd int child_report = -EBADF, child_in = -EBADF, child_out = -EBADF, child_err = -EBADF;
        const json_t *pty = field(start, "pty");

        int r = pty ? make_terminal(pty, &out, &in, &child_in) : make_pipe(&out, &child_out, false);
        if (r >= 0 && !pty)
                r = make_pipe(&err, &child_err, false);
        if (r >= 0 && !pty && field_bool(start, "stdin"))
                r = make_pipe(&in, &child_in, true);
        if (r >= 0)
                r = make_pipe(&report, &child_report, false);
        if (r < 0)
                return r;

        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0)
                run_child(start, activation, group, child_report, child_in, pty ? child_in : child_out,
                          pty ? child_in : child_err);

        *ret = (Spawned) { pid, TAKE_FD(report), TAKE_FD(in), { TAKE_FD(out), TAKE_FD(err) } };
        return 0;
}
