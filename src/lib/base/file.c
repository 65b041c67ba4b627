/* file.c: reads small files, and replaces them atomically. */
#include "lib/base/file.h"

#include <libgen.h>
#include <poll.h>
#include <sys/stat.h>

#include "lib/base/text.h"

int file_read(int dir, const char *path, char *out, size_t size) {
        auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        size_t used = 0;
        while (used + 1 < size) {
                ssize_t count = read(fd, out + used, size - 1 - used);
                if (count < 0)
                        return negative_errno();
                if (count == 0)
                        break;
                used += (size_t) count;
        }
        out[used] = '\0';
        return 0;
}

int file_read_line(int dir, const char *path, char *out, size_t size) {
        int r = file_read(dir, path, out, size);
        if (r >= 0)
                out[strcspn(out, "\n")] = '\0';
        return r;
}

int file_load_fd(int fd, size_t max, Buffer *out) {
        ssize_t count = 1;

        (void) lseek(fd, 0, SEEK_SET);
        while (count > 0 && out->size <= max)
                count = buffer_read(out, fd, 64 * KIB);
        if (count != 0)
                return count < 0 ? (int) count : -EFBIG;

        char *end = buffer_reserve(out, 1);
        if (!end)
                return -ENOMEM;
        *end = '\0';
        return 0;
}

int file_load(const char *path, size_t max, Buffer *out) {
        auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
        return fd < 0 ? negative_errno() : file_load_fd(fd, max, out);
}

int write_all(int fd, const void *data, size_t size) {
        for (size_t done = 0; done < size;) {
                ssize_t count = write(fd, (const char *) data + done, size - done);
                if (count < 0 && errno != EINTR)
                        return negative_errno();
                done += (size_t) MAX(count, 0);
        }
        return 0;
}

static int sync_parent(const char *path) {
        auto_fd int parent = open(dirname(FORMAT("%s", path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return parent < 0 ? negative_errno() : checked(fsync(parent));
}

int file_replace(const char *path, const char *text, mode_t mode, gid_t group) {
        char *next = FORMAT("%s.XXXXXX", path);
        auto_fd int fd = mkostemp(next, O_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        int r = write_all(fd, text, strlen(text));
        if (r >= 0 && ((group != 0 && fchown(fd, 0, group) < 0) || (mode != 0600 && fchmod(fd, mode) < 0) ||
                       fsync(fd) < 0 || rename(next, path) < 0))
                r = negative_errno();
        if (r >= 0)
                return sync_parent(path);

        (void) unlink(next);
        return r;
}

int file_replace_json(const char *path, const json_t *value) {
        auto_free char *text = json_dumps(value, JSON_INDENT(2));
        return text ? file_replace(path, text, 0600, 0) : -ENOMEM;
}

int file_remove(const char *path) {
        if (unlink(path) < 0)
                return errno == ENOENT ? 0 : negative_errno();
        return sync_parent(path);
}

int file_write(int dir, const char *path, const char *text) {
        auto_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        return write(fd, text, strlen(text)) < 0 ? negative_errno() : 0;
}

int file_read_number(int dir, const char *path, const char *key, int64_t *ret) {
        char text[4096];
        int r = file_read(dir, path, text, sizeof(text));
        if (r < 0)
                return r;

        char *position = text;
        for (const char *line = strsep(&position, "\n"); line; line = strsep(&position, "\n")) {
                const char *number = startswith(line, key);
                if (!number)
                        continue;

                char *end;
                long long value = strtoll(number, &end, 10);
                if (end == number)
                        return -EINVAL;
                *ret = value;
                return 0;
        }
        return -ENODATA;
}

int directory_ensure(int dir, const char *path, mode_t mode) {
        if (mkdirat(dir, path, mode) < 0 && errno != EEXIST)
                return negative_errno();

        return checked(openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

bool pidfd_has_exited(int pidfd) {
        return poll(&(struct pollfd) { .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}
