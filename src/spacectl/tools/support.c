/* support.c: an archive of what helps somebody else to find a node's fault. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include "lib/base/text.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

DEFINE_CLEANUP(struct archive *, archive_write_free)
DEFINE_CLEANUP(struct archive_entry *, archive_entry_free)

/* None of these shows a secret, or anything of a tenant's. */
static const char *const documents[][2] = {
        { "status.json", "/v1/status" },
        { "node.json", NODE_PATH },
        { "warm-pools.json", "/admin/api/v1/warm-pools" },
};

static bool add_file(struct archive *archive, const char *name, const char *text) {
        auto_cleanup(archive_entry_freep) struct archive_entry *entry = archive_entry_new();
        if (!entry || !text)
                return false;

        archive_entry_set_pathname(entry, FORMAT("support-bundle/%s", name));
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, (la_int64_t) strlen(text));
        archive_entry_set_mtime(entry, wall_clock() / SEC, 0);
        return archive_write_header(archive, entry) == ARCHIVE_OK &&
               archive_write_data(archive, text, strlen(text)) >= 0;
}

static bool write_archive(struct archive *archive, int fd, json_t *files) {
        bool is_whole = archive_write_set_format_pax_restricted(archive) == ARCHIVE_OK &&
                        archive_write_add_filter_gzip(archive) == ARCHIVE_OK &&
                        archive_write_open_fd(archive, fd) == ARCHIVE_OK;
        const char *name;
        json_t *text;

        json_object_foreach(files, name, text)
                if (is_whole && text_is_made_of(name, LETTERS DIGITS ".-", 3, 64))
                        is_whole = add_file(archive, name, json_string_value(text));
        return is_whole && archive_write_close(archive) == ARCHIVE_OK;
}

int command_node_support_bundle(Api *api, const Options *options) {
        const char *path = options->arguments[0];
        auto_json json_t *answer = NULL;

        int r = api_get(api, NODE_PATH "/diagnostics", &answer);
        if (r < 0)
                return r;

        for (size_t i = 0; i < ELEMENTSOF(documents); i++) {
                auto_json json_t *document = api_peek(api, documents[i][1]);
                auto_free char *text = json_dumps(document, JSON_INDENT(2));

                json_object_set_new(field(answer, "files"), documents[i][0],
                                    json_string(text ? text : "null"));
        }

        auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
                return report(negative_errno(), "cannot create %s: %s", path, strerror(errno));

        auto_cleanup(archive_write_freep) struct archive *archive = archive_write_new();
        if (archive && write_archive(archive, fd, field(answer, "files")))
                return 0;

        (void) unlink(path);
        return report(-EIO, "cannot write %s: %s", path,
                      archive && archive_error_string(archive) ? archive_error_string(archive)
                                                               : "out of memory");
}
