/* file.c: see file.h. */
#include "lib/base/file.h"

#include <poll.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"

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
