/* copy_out.c: copies a file or a directory out of a sandbox. The guest is not trusted, so nothing that it
 * sends may name a place outside the destination. */
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/tar/tar.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/progress.h"
#include "spacectl/cli/report.h"
#include "spacectl/sandbox/copy.h"

typedef struct Download {
        Transfer transfer;
        size_t lent; /* The last piece. */
        int64_t done;
        curl_off_t total;
        bool is_quiet;
} Download;

static void download_done(Download *download) {
        transfer_done(&download->transfer);
}

static int download_begin(Download *download, const Remote *source, const char *query) {
        auto_free char *route = remote_route(source, "download", query);
        Transfer *transfer = &download->transfer;
        const Api *api = source->api;

        transfer_done(transfer);
        *transfer = (Transfer) {};
        int r = route ? transfer_start(transfer, &(Request) { &api->management, "GET", route, api->token,
                                                              "*/*", .silence_max = JOB_SILENCE_MAX })
                      : report_oom();
        while (r >= 0 && !transfer->ended && transfer->status == 0)
                transfer_pull(transfer, -EBADF);
        if (r < 0 || transfer->status == 200)
                return r;

        auto_json json_t *answer = transfer_finish(transfer);
        if (streq(error_detail(answer, "reason"), "is_directory") && !query[0])
                return -EISDIR;
        transfer_report(transfer, &api->management, answer);
        return -EREMOTEIO;
}

static ssize_t next_piece(void *userdata, const void **ret_data) {
        Download *download = userdata;
        Transfer *transfer = &download->transfer;

        buffer_consume(&transfer->received, download->lent);
        while (transfer->received.size == 0 && !transfer->ended && interrupt_status() == 0)
                transfer_pull(transfer, interrupt_fd());
        download->lent = transfer->received.size;
        if (interrupt_status() != 0)
                return -EINTR;
        if (download->lent == 0)
                return transfer->result == CURLE_OK ? 0 : -ECONNABORTED;

        download->done += (int64_t) download->lent;
        curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &download->total);
        if (!download->is_quiet)
                progress_show(download->done, download->total);
        *ret_data = buffer_data(&transfer->received);
        return (ssize_t) download->lent;
}

static int write_out(Download *download, int fd) {
        for (;;) {
                const void *data = NULL;

                ssize_t size = next_piece(download, &data);
                int r = size > 0 ? write_all(fd, data, (size_t) size) : (int) size;
                if (r < 0 || size == 0)
                        return r;
        }
}

/* A file gets its name only once it is whole. Anything else that is there, such as a link, is written to. */
static int save_file(Download *download, const char *path, mode_t mode) {
        auto_free char *partial = NULL;
        struct stat old;

        bool exists = lstat(path, &old) >= 0;
        if (exists && !S_ISREG(old.st_mode)) {
                auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
                return fd < 0 ? negative_errno() : write_out(download, fd);
        }

        const char *slash = strrchr(path, '/');
        if (asprintf(&partial, "%.*s.spacectl-%d", slash ? (int) (slash - path) + 1 : 0, path, getpid()) < 0)
                return -ENOMEM;
        auto_fd int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              exists ? old.st_mode & ACCESSPERMS : mode);
        if (fd < 0)
                return negative_errno();

        int r = write_out(download, fd);
        if (r >= 0)
                r = checked(rename(partial, path));
        if (r < 0)
                (void) unlink(partial);
        return r;
}

static int report_failure(int error, const char *path, const char *problem) {
        progress_end();
        if (interrupt_status() != 0)
                return interrupt_status();
        if (error == -ECONNABORTED)
                return report(error,
                              "the download broke off; the sandbox has gone, or a file could not be read");
        return error < 0 ? report(error, "cannot write %s: %s", path, problem[0] ? problem : strerror(-error))
                         : 0;
}

static int save_directory(Download *download, const char *path) {
        Tar tar = { next_piece, .userdata = download, .applies_umask = true };
        const void *padding;

        int r = mkdir(path, ACCESSPERMS) < 0 && errno != EEXIST ? negative_errno() : tar_unpack(&tar, path);
        for (ssize_t size = 1; r >= 0 && size > 0; r = (int) MIN(size, 0))
                size = next_piece(download, &padding);
        return report_failure(download->transfer.result == CURLE_OK ? r : -ECONNABORTED, path, tar.problem);
}

/* For a name that the user did not type as the destination. An earlier copy from a guest can have put a link
 * there that leads to any file of the user's, or a FIFO on which this copy would wait for ever. */
static int refuse_planted(const char *path) {
        struct stat status;

        if (lstat(path, &status) < 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
                return 0;
        return report(-ELOOP, "%s is a %s, and is not written through; remove it, or copy to another place",
                      path, S_ISLNK(status.st_mode) ? "symbolic link" : "special file");
}

int copy_out(const Remote *source, const char *target) {
        auto_cleanup(download_done) Download download = { .is_quiet = streq(target, "-") };
        auto_json json_t *answer = NULL;
        struct stat status;

        int r = remote_look_up(source, "stat", &answer);
        if (r == -ENOENT)
                return report(r, "there is no %s in the sandbox", source->path);
        if (r >= 0)
                r = download_begin(&download, source, "");

        bool is_directory = r == -EISDIR;
        if (is_directory)
                r = download_begin(&download, source, "&format=tar");
        if (r < 0)
                return r;
        if (streq(target, "-"))
                return report_failure(write_out(&download, STDOUT_FILENO), "the output", "");

        auto_free char *path =
                copy_destination(source->path, target, stat(target, &status) >= 0 && S_ISDIR(status.st_mode));
        r = !path ? report_oom() : streq(path, target) ? 0 : refuse_planted(path);
        if (r >= 0)
                r = interrupt_catch();
        if (r < 0 || is_directory)
                return r < 0 ? r : save_directory(&download, path);

        const json_t *entry = field(answer, "entry");
        mode_t mode = field_is(entry, "file_type", "file") ? (mode_t) field_int(entry, "mode") & ACCESSPERMS
                                                           : DEFFILEMODE;
        return report_failure(save_file(&download, path, mode), path, "");
}
