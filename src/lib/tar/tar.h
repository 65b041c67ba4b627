/* tar.h: a directory as a tar stream, through libarchive. It blocks, and changes the working directory. */
#pragma once

#include <sys/types.h>

#include "lib/base/macro.h"

typedef struct Tar {
        /* One of the two. Each returns a count of bytes, or -errno; read() gives 0 at the end. */
        ssize_t (*read)(void *userdata, const void **ret_data);
        ssize_t (*write)(void *userdata, const void *data, size_t size);
        void *userdata;

        bool applies_umask;
        char problem[400]; /* After a failure. It may hold any bytes. */
} Tar;

/* The directory's contents, under relative names. Links are stored as links. */
int tar_pack(Tar *tar, const char *directory);

/* Takes a plain or gzipped tar. Refuses a name that has "..", or leads through a symbolic link. Owners,
 * devices and set-ID bits are not restored. */
int tar_unpack(Tar *tar, const char *directory);

/* May change the entry. Returns 1 to take it, 0 to leave it out, or -errno. */
struct archive_entry;
typedef int (*TarAdapter)(void *userdata, struct archive_entry *entry);

/* Unpacks into the root directory, with owners, devices, set-ID bits and extended attributes. It follows any
 * name and any link, so the caller must have confined itself. */
int tar_restore(Tar *tar, TarAdapter adapt);
