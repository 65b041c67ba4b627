/* tar.c: packs and unpacks directories with libarchive, for the agent and spacectl. */
#include "lib/tar/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/cleanup.h"
#include "lib/base/text.h"

#define BLOCK_SIZE (64 * KIB)

DEFINE_CLEANUP(struct archive *, archive_free)
#define auto_archive auto_cleanup(archive_freep)

static int complain(Tar *tar, struct archive *archive, struct archive_entry *entry) {
        const char *name = entry ? archive_entry_pathname(entry) : NULL, *why = archive_error_string(archive);
        int error = archive_errno(archive);

        text_set(tar->problem, "%.200s%s%.150s", name ? name : "", name ? ": " : "",
                 why ? why : "not a tar archive");
        return error > 0 && error != EILSEQ ? -error : -EINVAL;
}

static int enter(Tar *tar, const char *directory) {
        int r = checked(chdir(directory));

        if (r < 0)
                text_set(tar->problem, "%s", strerror(-r));
        return r;
}

static la_ssize_t pass_on(struct archive *archive, ssize_t result) {
        if (result < 0)
                archive_set_error(archive, (int) -result, "%s", strerror((int) -result));
        return MAX(result, -1);
}

static la_ssize_t on_read(struct archive *archive, void *userdata, const void **ret_data) {
        const Tar *tar = userdata;

        return pass_on(archive, tar->read(tar->userdata, ret_data));
}

static la_ssize_t on_write(struct archive *archive, void *userdata, const void *data, size_t size) {
        const Tar *tar = userdata;

        return pass_on(archive, tar->write(tar->userdata, data, size));
}

static int copy_entry(Tar *tar, struct archive *from, struct archive *to, struct archive_entry *entry) {
        static char block[BLOCK_SIZE];

        if (archive_write_header(to, entry) != ARCHIVE_OK)
                return complain(tar, to, entry);

        for (la_ssize_t size;
             archive_entry_size(entry) > 0 && (size = archive_read_data(from, block, sizeof(block))) != 0;) {
                if (size < 0)
                        return complain(tar, from, entry);
                if (archive_write_data(to, block, (size_t) size) < 0)
                        return complain(tar, to, entry);
        }
        return archive_write_finish_entry(to) < ARCHIVE_WARN ? complain(tar, to, entry) : 0;
}

static int copy_entries(Tar *tar, struct archive *from, struct archive *to, TarAdapter adapt,
                        void *userdata) {
        for (;;) {
                struct archive_entry *entry = NULL;

                /* A warning is about the character set of a name, whose bytes are kept all the same. */
                int r = archive_read_next_header(from, &entry);
                if (r == ARCHIVE_EOF)
                        return 0;
                if (r != ARCHIVE_OK && r != ARCHIVE_WARN)
                        return complain(tar, from, NULL);

                r = adapt(userdata, entry);
                if (r < 0)
                        text_set(tar->problem, "%.200s: %s", archive_entry_pathname(entry) ?: "",
                                 strerror(-r));
                if (r > 0)
                        r = copy_entry(tar, from, to, entry);
                if (r < 0)
                        return r;
        }
}

static int finish(Tar *tar, struct archive *to, int result) {
        return result >= 0 && archive_write_close(to) < ARCHIVE_WARN ? complain(tar, to, NULL) : result;
}

static int adapt_to_pack(void *disk, struct archive_entry *entry) {
        (void) archive_read_disk_descend(disk);
        return archive_entry_filetype(entry) != AE_IFSOCK;
}

int tar_pack(Tar *tar, const char *directory) {
        auto_archive struct archive *disk = archive_read_disk_new(), *stream = archive_write_new();

        int r = disk && stream ? enter(tar, directory) : -ENOMEM;
        if (r < 0)
                return r;

        /* GNU's format holds names of any length as they are, with no character set. */
        if (archive_write_set_format_gnutar(stream) != ARCHIVE_OK ||
            archive_write_set_bytes_per_block(stream, BLOCK_SIZE) != ARCHIVE_OK ||
            archive_write_set_bytes_in_last_block(stream, 1) != ARCHIVE_OK ||
            archive_write_open2(stream, tar, NULL, on_write, NULL, NULL) != ARCHIVE_OK)
                return complain(tar, stream, NULL);
        if (archive_read_disk_set_behavior(disk, ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                                         ARCHIVE_READDISK_NO_FFLAGS |
                                                         ARCHIVE_READDISK_NO_SPARSE) != ARCHIVE_OK ||
            archive_read_disk_set_symlink_hybrid(disk) != ARCHIVE_OK)
                return complain(tar, disk, NULL);

        r = archive_read_disk_open(disk, ".") != ARCHIVE_OK
                    ? complain(tar, disk, NULL)
                    : copy_entries(tar, disk, stream, adapt_to_pack, disk);
        r = finish(tar, stream, r);
        /* Otherwise freeing the stream would end it as if it were whole. */
        if (r < 0)
                (void) archive_write_fail(stream);
        return r;
}

static int adapt_to_unpack(void *, struct archive_entry *entry) {
        const char *name = archive_entry_pathname(entry);
        auto_free char *relative = name ? strdup(name + strspn(name, "/")) : NULL;

        /* The directory itself keeps its own mode. */
        if (STR_IN_SET(relative, "", ".", "./"))
                return 0;

        archive_entry_copy_pathname(entry, relative);
        archive_entry_set_perm(entry, archive_entry_perm(entry) & 0777);
        return archive_entry_filetype(entry) != AE_IFCHR && archive_entry_filetype(entry) != AE_IFBLK;
}

static int extract(Tar *tar, const char *directory, int options, TarAdapter adapt) {
        auto_archive struct archive *stream = archive_read_new(), *disk = archive_write_disk_new();

        int r = disk && stream ? enter(tar, directory) : -ENOMEM;
        if (r < 0)
                return r;

        if (archive_write_disk_set_options(disk, options | ARCHIVE_EXTRACT_TIME) != ARCHIVE_OK)
                return complain(tar, disk, NULL);
        if (archive_read_support_format_tar(stream) != ARCHIVE_OK ||
            archive_read_support_filter_gzip(stream) != ARCHIVE_OK ||
            archive_read_open(stream, tar, NULL, on_read, NULL) != ARCHIVE_OK)
                return complain(tar, stream, NULL);
        return finish(tar, disk, copy_entries(tar, stream, disk, adapt, tar->userdata));
}

int tar_unpack(Tar *tar, const char *directory) {
        return extract(tar, directory,
                       (tar->applies_umask ? 0 : ARCHIVE_EXTRACT_PERM) | ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                               ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS,
                       adapt_to_unpack);
}

int tar_restore(Tar *tar, TarAdapter adapt) {
        return extract(tar, "/", ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_XATTR, adapt);
}
