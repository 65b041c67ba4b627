/* spawn.c: see spawn.h. Everything that touches the guest's files happens in the child, since users control
 * them and the agent must not hang. Accounts come from /etc/passwd alone: a static program has no NSS. */
#include "agent/spawn.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>

#include "agent/cgroup.h"
#include "lib/base/text.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define GROUPS_MAX 256
#define OPEN_FILES_SOFT 65536
#define OPEN_FILES_HARD 524288

static _Noreturn void give_up(int report, const char *reason, const char *what, const char *name, int error) {
        SpawnFailure failure = {};

        text_set(failure.reason, "%s", reason);
        text_set(failure.message, "%s \"%.300s\": %s", what, name, error ? strerror(error) : "no such user");
        _exit(write(report, &failure, sizeof(failure)) < 0 ? 126 : 127);
}

const struct passwd *find_user(const char *name) {
        static const struct passwd root = { .pw_name = "root", .pw_dir = "/root", .pw_shell = "/bin/sh" };
        auto_file FILE *file = fopen("/etc/passwd", "re");

        for (const struct passwd *user = file ? fgetpwent(file) : NULL; user; user = fgetpwent(file))
                if (streq(user->pw_name, name) || streq(FORMAT("%u", user->pw_uid), name))
                        return user;
        return STR_IN_SET(name, "root", "0") ? &root : NULL;
}

static int become_user(const struct passwd *user) {
        gid_t groups[GROUPS_MAX] = { user->pw_gid };
        size_t count = 1;
        auto_file FILE *file = fopen("/etc/group", "re");

        for (const struct group *group = file ? fgetgrent(file) : NULL; group; group = fgetgrent(file))
                if (count < GROUPS_MAX && str_in_list(user->pw_name, (const char *const *) group->gr_mem))
                        groups[count++] = group->gr_gid;

        /* So that the command can reopen its output as /dev/stdout. */
        if (fchown(STDOUT_FILENO, user->pw_uid, user->pw_gid) < 0 ||
            fchown(STDERR_FILENO, user->pw_uid, user->pw_gid) < 0)
                return -1;
        return setgroups(count, groups) < 0 || setgid(user->pw_gid) < 0 ? -1 : setuid(user->pw_uid);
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
        setenv("PATH", DEFAULT_PATH, true);
        setenv("LANG", "C.UTF-8", true);
        setenv("HOME", user->pw_dir, true);
        setenv("USER", user->pw_name, true);
        setenv("LOGNAME", user->pw_name, true);
        setenv("SHELL", user->pw_shell, true);
        export_all(field(activation, "env"));
        export_all(field(start, "env"));
}

static _Noreturn void run_child(const json_t *start, const json_t *activation, uint64_t group, int report,
                                int out, int err) {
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

        /* The agent's sockets go first: a frozen child would keep them open. */
        int null = open("/dev/null", O_RDONLY);
        if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0 ||
            dup2(err, STDERR_FILENO) < 0 || close_range(3, (unsigned) report - 1, 0) < 0 ||
            close_range((unsigned) report + 1, UINT_MAX, 0) < 0 || cgroup_enter(group) < 0)
                give_up(report, "spawn_failed", "cannot prepare", program, errno);

        const char *name = field_text_or(start, "user", field_text_or(activation, "user", "root"));
        const struct passwd *user = find_user(name);
        if (!user || become_user(user) < 0)
                give_up(report, "unknown_user", "cannot run as", name, user ? errno : 0);

        /* Home comes first, so that a relative directory starts there. An account may have none. */
        const char *directory = field_text(start, "cwd");
        if ((chdir(user->pw_dir) < 0 && chdir("/") < 0) || (directory && chdir(directory) < 0))
                give_up(report, "bad_cwd", "cannot enter the directory", directory ? directory : "/", errno);

        set_environment(user, start, activation);
        execvp(program, (char *const *) arguments);
        give_up(report, errno == ENOENT ? "executable_not_found" : "not_executable", "cannot execute",
                program, errno);
}

static int make_pipe(int *ret_read, int *ret_write) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();

        *ret_read = ends[0];
        *ret_write = ends[1];
        return checked(fcntl(ends[0], F_SETFL, O_NONBLOCK));
}

int spawn_command(const json_t *start, const json_t *activation, uint64_t group, Spawned *ret) {
        auto_fd int report = -EBADF, out = -EBADF, err = -EBADF;
        auto_fd int child_report = -EBADF, child_out = -EBADF, child_err = -EBADF;

        int r = make_pipe(&out, &child_out);
        if (r >= 0)
                r = make_pipe(&err, &child_err);
        if (r >= 0)
                r = make_pipe(&report, &child_report);
        if (r < 0)
                return r;

        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0)
                run_child(start, activation, group, child_report, child_out, child_err);

        *ret = (Spawned) { pid, TAKE_FD(report), { TAKE_FD(out), TAKE_FD(err) } };
        return 0;
}
