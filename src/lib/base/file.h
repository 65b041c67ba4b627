/* file.h: small files, such as those of /proc and cgroups. Paths are relative to dir, as in openat(). */
#pragma once

#include <fcntl.h>

#include "lib/base/macro.h"

/* Reads as much as fits, and ends it with a NUL. */
int file_read(int dir, const char *path, char *out, size_t size);

/* Writes to a file that exists, in one write(). */
int file_write(int dir, const char *path, const char *text);

/* The number after the key at the start of a line; with an empty key, the number that opens the file. */
int file_read_number(int dir, const char *path, const char *key, int64_t *ret);

/* Opens a directory, and makes it first if it is missing. */
int directory_ensure(int dir, const char *path, mode_t mode);

bool pidfd_has_exited(int pidfd);
