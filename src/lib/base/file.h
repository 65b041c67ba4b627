/* file.h: small files, such as those of /proc and cgroups. Paths are relative to dir, as in openat(). */
#pragma once

#include <fcntl.h>

#include "lib/base/buffer.h"

/* Reads as much as fits, and ends it with a NUL. */
int file_read(int dir, const char *path, char *out, size_t size);

/* The same, without the line's end and what follows it. */
int file_read_line(int dir, const char *path, char *out, size_t size);

/* Appends the whole file, and a NUL that the size does not count. -EFBIG if it has more than max bytes. */
int file_load(const char *path, size_t max, Buffer *out);
int file_load_fd(int fd, size_t max, Buffer *out);

/* Puts new contents in place, whole and durably, or not at all. The file belongs to root and the group. */
int file_replace(const char *path, const char *text, mode_t mode, gid_t group);
int file_replace_json(const char *path, const json_t *value);

/* Durably. A file that is not there is no error. */
int file_remove(const char *path);

static inline bool file_exists(const char *path) {
        return access(path, F_OK) >= 0;
}

int write_all(int fd, const void *data, size_t size);

/* Writes to a file that exists, in one write(). */
int file_write(int dir, const char *path, const char *text);

/* The number after the key at the start of a line; with an empty key, the number that opens the file. */
int file_read_number(int dir, const char *path, const char *key, int64_t *ret);

/* Opens a directory, and makes it first if it is missing. */
int directory_ensure(int dir, const char *path, mode_t mode);

bool pidfd_has_exited(int pidfd);
