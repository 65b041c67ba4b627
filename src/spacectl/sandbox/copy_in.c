/* copy_in.c: copies a local file, a directory or standard input into a sandbox. */
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/tar/tar.h"
#include "spacectl/cli/progress.h"
#include "spacectl/cli/report.h"
#include "spacectl/sandbox/copy.h"

/* Returns 1 for a directory, or a link to one. */
static int is_directory(const Remote *remote) {
        auto_json json_t *answer = NULL;

        int r = remote_look_up(remote, "stat", &answer);
        const char *type = field_text(field(answer, "entry"), "file_type");
        if (streq(type, "symlink"))
                r = remote_look_up(remote, "list", NULL);
        return r == -ENOENT ? 0 : r < 0 ? r : STR_IN_SET(type, "directory", "symlink");
}

static int upload(int fd, const Remote *target, const char *query) {
        auto_free char *route = remote_route(target, "upload", query);

        return route ? api_send(target->api, (Request) { .method = "PUT", .path = route }, fd, progress_show,
                                NULL)
                     : report_oom();
}

static ssize_t write_packed(void *fd, const void *data, size_t size) {
        int r = write_all(*(int *) fd, data, size);

        return r < 0 ? r : (ssize_t) size;
}

static _Noreturn void pack(const char *directory, int fd) {
        Tar tar = { .write = write_packed, .userdata = &fd };

        (void) signal(SIGPIPE, SIG_DFL);
        int r = tar_pack(&tar, directory);
        if (r < 0)
                notice("cannot read %s: %s", directory, tar.problem);
        _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int upload_directory(const char *source, const Remote *target) {
        int ends[2], status = 0;

        pid_t packer = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
        if (packer < 0)
                return report(-EAGAIN, "cannot start to pack %s: %s", source, strerror(errno));
        fd_close(&ends[packer == 0 ? 0 : 1]);
        if (packer == 0)
                pack(source, ends[1]);

        int r = upload(ends[0], target, "&format=tar");
        fd_close(&ends[0]);
        (void) waitpid(packer, &status, 0);
        return r >= 0 && status != 0 ? -EIO : r;
}

int copy_in(const char *source, const Remote *target) {
        auto_fd int fd = streq(source, "-") ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
                return report(-EIO, "cannot read %s: %s", source, strerror(errno));
        if (streq(source, "-"))
                return upload(fd, target, "");

        int r = is_directory(target);
        auto_free char *path = r < 0 ? NULL : copy_destination(source, target->path, r > 0);
        if (!path)
                return r < 0 ? r : report_oom();

        Remote destination = *target;
        destination.path = path;
        if (S_ISDIR(status.st_mode))
                return upload_directory(source, &destination);
        return upload(fd, &destination,
                      S_ISREG(status.st_mode) ? FORMAT("&mode=%o", status.st_mode & ACCESSPERMS) : "");
}
