/* install.c: the "install" call, which puts the host's files into the guest, such as the interception CA.
 * A child does it, since users control those paths and the agent must not hang. */
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/stat.h>

#include "agent/calls.h"
#include "agent/files/files.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define INSTALL_TIMEOUT (10 * SEC)
#define APPENDED_FILE_MAX (16 * MIB)

static int decode(const json_t *file, Buffer *out) {
        const char *hex = field_text(file, "hex");

        return hex ? buffer_append_hex(out, hex) : buffer_append_text(out, field_text_or(file, "text", ""));
}

static int append_once(const char *path, const Buffer *contents) {
        auto_fd int fd = open(path, O_RDWR | O_APPEND | O_NONBLOCK | O_CLOEXEC);
        auto_buffer Buffer present = {};

        int r = fd < 0 ? negative_errno() : file_load_fd(fd, APPENDED_FILE_MAX, &present);
        if (r < 0 || memmem(buffer_data(&present), present.size, buffer_data(contents), contents->size))
                return r == -ENOENT ? 0 : r;

        if (present.size > 0 && buffer_data(&present)[present.size - 1] != '\n')
                r = write_all(fd, "\n", 1);
        return r < 0 ? r : write_all(fd, buffer_data(contents), contents->size);
}

static int put_file(const json_t *file, const char *path) {
        auto_buffer Buffer contents = {};

        int r = decode(file, &contents);
        if (r < 0 || field_is(file, "action", "append"))
                return r < 0 ? r : append_once(path, &contents);
        if (field_is(file, "action", "create") && file_exists(path))
                return 0;

        (void) make_parents(path);

        /* The file is renamed into place, so it is whole or absent even on a full disk. */
        const char *next = FORMAT("%s.space-new", path);
        auto_fd int fd = open(next, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
        r = fd < 0 ? negative_errno() : write_all(fd, buffer_data(&contents), contents.size);
        if (r >= 0)
                r = checked(rename(next, path));
        if (r < 0)
                (void) unlink(next);
        return r;
}

/* With a home, writes the files whose paths begin with "~/". Without one, it writes the rest. It goes on
 * after a failure. */
static int put_files(const json_t *files, const char *home) {
        int result = 0;

        for_each_item(file, files) {
                const char *path = field_text_or(file, "path", ""), *below = startswith(path, "~/");

                int r = !below == !home ? put_file(file, below ? FORMAT("%s/%s", home, below) : path) : 0;
                result = MIN(result, r);
        }
        return result;
}

static int install(const json_t *files, const char *default_user) {
        const char *const users[] = { "root", default_user };

        umask(022);
        int r = put_files(files, NULL);
        for (size_t i = 0; i < ELEMENTSOF(users); i++) {
                const struct passwd *user = find_user(users[i]);

                /* An account need not have a home that it can write to. */
                if (user && setgid(user->pw_gid) >= 0 && setuid(user->pw_uid) >= 0)
                        (void) put_files(files, user->pw_dir);
        }
        return r;
}

json_t *call_install(Connection *connection, json_t *request) {
        Agent *agent = connection->agent;
        int ends[2], r = -ETIMEDOUT;

        if (pipe2(ends, O_CLOEXEC) < 0)
                return call_error("failed", "cannot install the files: %s", strerror(errno));

        auto_fd int outcome = ends[0];
        pid_t pid = fork();
        if (pid == 0) {
                close_all_but(ends[1], ends[1]);
                r = install(field(request, "files"), field_text_or(agent->activation, "user", "root"));
                _exit(write(ends[1], &r, sizeof(r)) < 0);
        }
        fd_close(&ends[1]);

        if (poll(&(struct pollfd) { .fd = outcome, .events = POLLIN }, 1, INSTALL_TIMEOUT / MSEC) <= 0 &&
            pid > 0)
                (void) kill(pid, SIGKILL);
        else if (read(outcome, &r, sizeof(r)) != sizeof(r))
                r = -EIO;
        if (r < 0)
                return call_error("failed", "cannot install the files: %s", strerror(-r));

        text_set(agent->installed, "%s", field_text_or(request, "id", ""));
        return json_object();
}
