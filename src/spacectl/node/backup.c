/* backup.c: backup and restore. The passphrase is never an argument, since anyone can read those. */
#include <openssl/evp.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define PROGRESS_STEP (256 * (int64_t) MIB)

int get_passphrase(bool twice, char out[PASSPHRASE_MAX + 1]) {
        const char *given = getenv("SPACE_BACKUP_PASSPHRASE");

        if (given && given[0])
                strlcpy(out, given, PASSPHRASE_MAX + 1);
        else if (!isatty(STDIN_FILENO) || EVP_read_pw_string(out, PASSPHRASE_MAX, "Passphrase: ", twice) != 0)
                return report(-ENOKEY,
                              "no passphrase: type one at a terminal, or set SPACE_BACKUP_PASSPHRASE");

        bool is_plain = !given || strlen(given) <= PASSPHRASE_MAX;
        for (const char *p = out; *p; p++)
                is_plain &= *p >= ' ' && *p <= '~';
        return is_plain ? 0
                        : report(-EINVAL, "a passphrase is at most %d characters of printable ASCII",
                                 PASSPHRASE_MAX);
}

static int download(Api *api, const json_t *body, int fd, const char *path) {
        Request request = { &api->management,
                            "POST",
                            NODE_PATH ":backup",
                            api->token,
                            "*/*",
                            .body = body,
                            .silence_max = JOB_SILENCE_MAX };
        auto_cleanup(transfer_done) Transfer transfer = {};
        int64_t total = 0;

        int r = transfer_start(&transfer, &request);
        if (r < 0)
                return r;

        while (!transfer.ended && r >= 0) {
                transfer_pull(&transfer, -EBADF);
                if (transfer.status != 200)
                        continue;

                r = write_all(fd, buffer_data(&transfer.received), transfer.received.size);
                total += (int64_t) transfer.received.size;
                buffer_consume(&transfer.received, transfer.received.size);
                if (total >= PROGRESS_STEP)
                        report_progress(
                                FORMAT("received %lld MiB",
                                       (long long) (total / PROGRESS_STEP * PROGRESS_STEP / (int64_t) MIB)),
                                -1);
        }
        if (r >= 0)
                r = checked(fsync(fd));
        if (r < 0)
                return report(r, "cannot write %s: %s", path, strerror(-r));
        if (transfer.status == 200 && transfer.result == CURLE_OK)
                return 0;
        if (transfer.status == 200)
                return report(-EREMOTEIO, "the backup broke off; 'spacectl node status' may say why");

        auto_json json_t *error = transfer_finish(&transfer);
        transfer_report(&transfer, request.origin, error);
        return -EREMOTEIO;
}

int command_node_backup(Api *api, const Options *options) {
        const char *path = options->arguments[0];
        char passphrase[PASSPHRASE_MAX + 1];
        auto_free char *partial = NULL;

        int r = get_passphrase(true, passphrase);
        if (r < 0)
                return r;

        /* An earlier backup of that name stays until this one is whole. */
        auto_json json_t *body = json_pack("{ss}", "passphrase", passphrase);
        if (!body || asprintf(&partial, "%s.partial", path) < 0)
                return report_oom();

        auto_fd int fd = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
                return report(negative_errno(), "cannot write %s: %s", partial, strerror(errno));

        r = download(api, body, fd, partial);
        if (r < 0)
                (void) unlink(partial);
        else if (rename(partial, path) < 0)
                return report(negative_errno(), "the backup is in %s, and cannot be renamed: %s", partial,
                              strerror(errno));
        return r;
}

int command_node_restore(Api *api, const Options *options) {
        char passphrase[PASSPHRASE_MAX + 1];
        auto_json json_t *job = NULL;

        int r = get_passphrase(false, passphrase);
        if (r < 0)
                return r;

        Request request = { .method = "PUT",
                            .path = options->value[OPTION_ERASE] ? NODE_PATH "/backup?erase=true"
                                                                 : NODE_PATH "/backup",
                            .header = FORMAT("Backup-Passphrase: %s", passphrase) };
        r = api_upload(api, request, options->arguments[0], &job);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(job);
        if (r >= 0)
                notice("the backup is whole, and the node is restarting its services; from now on it has the backup's keys and CA");
        return r;
}
