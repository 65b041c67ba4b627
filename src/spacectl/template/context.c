/* context.c: packs a build's context with libarchive, in a fixed order. */
#include "spacectl/template/context.h"

#include <archive.h>
#include <archive_entry.h>
#include <fts.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/report.h"
#include "spacectl/template/ignore.h"

#define IGNORE_FILE_MAX MIB

DEFINE_CLEANUP(struct archive *, archive_free)
DEFINE_CLEANUP(struct archive_entry *, archive_entry_free)
DEFINE_CLEANUP(FTS *, fts_close)

/* As in Docker, an ignore file that is named after the Dockerfile takes the place of the directory's. */
static int load_patterns(const char *directory, const char *dockerfile, json_t *patterns) {
        auto_buffer Buffer own = {}, usual = {}, text = {};

        if (buffer_printf(&own, "%s.dockerignore", dockerfile) < 0 ||
            buffer_printf(&usual, "%s/.dockerignore", directory) < 0)
                return report_oom();

        const char *path = buffer_data(file_exists(buffer_data(&own)) ? &own : &usual);
        if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
                return 0;

        int r = input_text(path, IGNORE_FILE_MAX, &text);
        if (r < 0)
                return r;
        return ignore_parse(text.memory + text.start, patterns) < 0 ? report_oom() : 0;
}

static int add_contents(struct archive *tar, const char *path) {
        auto_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        static char block[64 * KIB];
        ssize_t size = -1;

        while (fd >= 0 && (size = read(fd, block, sizeof(block))) > 0)
                if (archive_write_data(tar, block, (size_t) size) < 0)
                        return -MAX(archive_errno(tar), 1);
        return size < 0 ? negative_errno() : 0;
}

static int add_entry(struct archive *tar, const FTSENT *file, const char *name) {
        auto_cleanup(archive_entry_freep) struct archive_entry *entry = archive_entry_new();
        char target[PATH_MAX] = "";

        if (file->fts_errno != 0)
                return -file->fts_errno;
        if (file->fts_info == FTS_DEFAULT)
                return 0;
        if (!entry || (file->fts_info == FTS_SL && readlink(file->fts_path, target, sizeof(target) - 1) < 0))
                return negative_errno();

        archive_entry_copy_pathname(entry, name);
        archive_entry_copy_symlink(entry, target[0] ? target : NULL);
        archive_entry_set_mode(entry, file->fts_statp->st_mode);
        archive_entry_set_mtime(entry, file->fts_statp->st_mtime, 0);
        archive_entry_set_size(entry, file->fts_info == FTS_F ? file->fts_statp->st_size : 0);
        if (archive_write_header(tar, entry) < ARCHIVE_WARN)
                return -MAX(archive_errno(tar), 1);
        return file->fts_info == FTS_F ? add_contents(tar, file->fts_path) : 0;
}

/* So that the same files make the same archive. */
static int by_name(const FTSENT **a, const FTSENT **b) {
        return strcmp((*a)->fts_name, (*b)->fts_name);
}

int context_pack(const char *directory, const char *dockerfile, int fd) {
        auto_cleanup(archive_freep) struct archive *tar = archive_write_new();
        auto_json json_t *patterns = json_array();
        auto_free char *root = NULL;

        int r = load_patterns(directory, dockerfile, patterns);
        if (r < 0)
                return r;

        auto_cleanup(fts_closep) FTS *walk =
                asprintf(&root, "%s/.", directory) < 0
                        ? NULL
                        : fts_open((char *[]) { root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
        if (!walk || !tar || archive_write_set_format_gnutar(tar) != ARCHIVE_OK ||
            archive_write_open_fd(tar, fd) != ARCHIVE_OK)
                return report_oom();

        for (FTSENT *file; (file = fts_read(walk));) {
                const char *name = after_slash(file->fts_path + strlen(directory) + 1);

                if (file->fts_info == FTS_DP)
                        continue;
                if (!name[0])
                        r = -file->fts_errno;
                else if (!ignore_covers(patterns, name))
                        r = add_entry(tar, file, name);
                else if (!ignore_has_exceptions(patterns))
                        (void) fts_set(walk, file, FTS_SKIP);
                if (r < 0)
                        return report(r, "cannot pack %s/%s: %s", directory, name, strerror(-r));
        }
        return archive_write_close(tar) < ARCHIVE_WARN
                       ? report(-EIO, "cannot pack %s: %s", directory, archive_error_string(tar))
                       : 0;
}
