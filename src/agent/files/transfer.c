/* transfer.c: the calls that move the contents of files and directories. */
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "agent/files/files.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/tar/tar.h"

static json_t *send_exactly(Helper *helper, int fd, off_t offset, int64_t size) {
        ssize_t count = helper_send_size(helper, size) < 0 ? -1 : 1;

        /* If the file shrinks meanwhile, the host sees the connection end too soon. */
        for (; size > 0 && count > 0; size -= count)
                count = sendfile(helper->fd, fd, &offset, (size_t) size);
        helper->is_ready &= count > 0;
        return NULL;
}

static json_t *send_pieces(Helper *helper, int fd, off_t offset, int64_t left) {
        static char piece[FRAME_OUTPUT_MAX];

        int r = offset > 0 && lseek(fd, offset, SEEK_SET) < 0 ? negative_errno()
                                                              : helper_send(helper, json_object());
        for (ssize_t count = 1; r >= 0 && count > 0 && left > 0; left -= count) {
                count = read(fd, piece, MIN((size_t) left, sizeof(piece)));
                r = count <= 0 ? checked(count) : (int) helper_send_data(helper, piece, (size_t) count);
        }
        return r < 0 && r != -EAGAIN ? helper_failure(r, "read", helper->path) : json_object();
}

json_t *work_read(Helper *helper) {
        int64_t offset = field_int(helper->request, "offset"),
                length = field_int_or(helper->request, "length", INT64_MAX);
        struct stat status;

        /* The file is opened without blocking, so that a FIFO or a terminal gives what it has and no more. */
        auto_fd int fd = open(helper->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) < 0)
                return helper_failure(negative_errno(), "read", helper->path);
        if (S_ISDIR(status.st_mode))
                return helper_failure(-EISDIR, "read", helper->path);

        /* The files of /proc and /sys have no blocks, and their sizes mean nothing. */
        if (!S_ISREG(status.st_mode) || status.st_blocks == 0)
                return send_pieces(helper, fd, offset, length);
        return send_exactly(helper, fd, offset, CLAMP(status.st_size - offset, 0, length));
}

/* Opens an unnamed file that can replace the path at once when it is complete. It fails if replacing would
 * change more than the contents, such as the owner or other hard links. */
static int open_replacement(const char *path) {
        auto_free char *directory = strndup(path, (size_t) (strrchr(path, '/') - path) + 1);
        struct stat old;

        bool exists = lstat(path, &old) >= 0;
        if (!directory || (exists ? !S_ISREG(old.st_mode) || old.st_nlink != 1 || old.st_uid != getuid() ||
                                            access(path, W_OK) < 0
                                  : errno != ENOENT))
                return -EEXIST;

        auto_fd int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644);
        if (fd < 0 || (exists && (fchown(fd, old.st_uid, old.st_gid) < 0 || fchmod(fd, old.st_mode) < 0)))
                return negative_errno();
        return TAKE_FD(fd);
}

static int give_name(int fd, const char *path) {
        return checked(linkat(fd, "", AT_FDCWD, path, AT_EMPTY_PATH));
}

static int put_in_place(int fd, const char *path) {

        char named[2 * PATH_MAX];

        int r = give_name(fd, path);
        if (r != -EEXIST)
                return r;

        text_set(named, "%.*s/" REPLACEMENT_PREFIX "%d", (int) (strrchr(path, '/') - path), path, getpid());
        r = give_name(fd, named);
        if (r >= 0 && rename(named, path) < 0) {
                r = negative_errno();
                (void) unlink(named);
        }
        return r;
}

static int replace_metadata(int fd, json_t *metadata) {
        char names[4 * KIB];
        ssize_t size = flistxattr(fd, names, sizeof(names));
        const char *key;
        json_t *value;

        for (const char *name = names; name < names + size; name += strlen(name) + 1)
                if (startswith(name, METADATA_PREFIX))
                        (void) fremovexattr(fd, name);

        json_object_foreach(metadata, key, value)
                if (fsetxattr(fd, FORMAT(METADATA_PREFIX "%s", key), json_string_value(value),
                              json_string_length(value), 0) < 0)
                        return negative_errno();
        return 0;
}

static int receive_into(Helper *helper, int fd, int64_t *total) {
        int r = helper_send(helper, json_object());

        while (r >= 0) {
                const void *data;

                ssize_t size = helper_receive_data(helper, &data);
                if (size <= 0)
                        return (int) size;
                r = write_all(fd, data, (size_t) size);
                *total += size;
        }
        return r;
}

json_t *work_write(Helper *helper) {
        const json_t *request = helper->request;
        bool appends = field_bool(request, "append");
        int64_t total = 0;

        int r = field_bool(request, "parents") ? make_parents(helper->path) : 0;
        if (r < 0)
                return helper_failure(r, "make the directories above", helper->path);

        if (field_bool(request, "exclusive") && lstat(helper->path, &(struct stat) {}) >= 0)
                return helper_failure(-EEXIST, "write", helper->path);

        auto_fd int fd =
                appends || field_bool(request, "in_place") ? -EEXIST : open_replacement(helper->path);
        bool replaces = fd >= 0;
        if (!replaces)
                fd = open(helper->path,
                          O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
                                  (appends ? O_APPEND : O_TRUNC),
                          0644);

        r = fd < 0 ? negative_errno() : checked(fcntl(fd, F_SETFL, appends ? O_APPEND : 0));
        if (r >= 0 && field(request, "uid"))
                r = checked(fchown(fd, (uid_t) field_int(request, "uid"),
                                   (gid_t) field_int_or(request, "gid", -1)));
        else if (r >= 0 && field_bool(request, "in_place"))
                (void) !fchown(fd, getuid(), getgid());
        if (r >= 0)
                r = receive_into(helper, fd, &total);
        if (r >= 0 && field(request, "mode"))
                r = checked(fchmod(fd, (mode_t) field_int(request, "mode")));
        if (r >= 0 && field(request, "metadata"))
                r = replace_metadata(fd, field(request, "metadata"));
        if (r >= 0 && replaces)
                r = put_in_place(fd, helper->path);
        if (r < 0)
                return helper_failure(r, "write", helper->path);
        return reply_with_entry(helper->path, json_pack("{sI}", "bytes", (json_int_t) total));
}

json_t *tar_failure(int error, const Tar *tar, const char *doing, const char *path) {
        json_t *failure = helper_failure(error, doing, path);

        if (tar->problem[0])
                json_object_set_new(failure, "message",
                                    name_to_json(FORMAT("cannot %s %.90s: %s", doing, path, tar->problem)));
        return failure;
}

static json_t *run_tar(Helper *helper, int (*run)(Tar *tar, const char *directory), const char *doing) {
        Tar tar = { helper_receive_data, helper_send_data, .userdata = helper };

        int r = checked(chdir(helper->path));
        if (r >= 0)
                r = helper_send(helper, json_object());
        if (r >= 0)
                r = run(&tar, ".");
        return r < 0 ? tar_failure(r, &tar, doing, helper->path) : json_object();
}

json_t *work_pack(Helper *helper) {
        return run_tar(helper, tar_pack, "pack");
}

json_t *work_unpack(Helper *helper) {
        int r = make_parents(helper->path);

        if (r >= 0)
                r = checked(mkdir(helper->path, 0755));
        return r < 0 && r != -EEXIST ? helper_failure(r, "make the directory", helper->path)
                                     : run_tar(helper, tar_unpack, "unpack into");
}
