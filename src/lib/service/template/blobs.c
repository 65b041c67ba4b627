/* blobs.c: takes a blob's row from its creation to ready, and streams its bytes to space-hostd. */
#include "lib/service/template/blobs.h"

#include <sys/socket.h>

#include "lib/host/jail.h"
#include "lib/rack/rack.h"
#include "lib/service/access/tokens.h"
#include "lib/service/template/templates.h"
#include "lib/task/task.h"

#define DISK_TIMEOUT (10 * MINUTE)

/* Keeps the organization's ($1) blobs that have a hash ($2) for at least another day. */
#define RENEW_BLOBS                                                                                          \
        "UPDATE blobs SET expires_at = greatest(expires_at, now() + interval '1 day') "                      \
        "WHERE organization_id = $1 AND hash = $2 AND ready AND expires_at > now() "

static int await_outcome(Caller *caller, int fd) {
        int outcome = 0, r = checked(shutdown(fd, SHUT_WR));

        if (r >= 0)
                r = task_read_exactly(fd, &outcome, sizeof(outcome), after(DISK_TIMEOUT));
        if (outcome == -EFBIG)
                return fail(&caller->fault, FAULT_TOO_LARGE, "an upload can have %zu GiB",
                            BLOB_SIZE_MAX / GIB);
        if (outcome == -ENOSPC)
                return fail(&caller->fault, FAULT_FULL,
                            "the node's storage is too full for this upload, and none of it was kept");
        return fault_explain(&caller->fault, r < 0 ? r : outcome, "store the upload");
}

static int write_blob(Caller *caller, const Uuid *id, BlobSource source, Digest *ret) {
        auto_cleanup(hasher_done) Hasher hasher = {};
        auto_reply IpcReply reply = {};
        auto_buffer Buffer piece = {};
        int sent = 0;

        int r = db_exec(caller->service->db,
                        SQL("UPDATE blobs SET node_id = $2 WHERE id = $1", id->text, rack_own_node()));
        if (r >= 0)
                r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("WriteBlob"), json_pack("{ss}", "id", id->text),
                             after(MINUTE), &reply, &caller->fault);
        while (r >= 0 && sent >= 0 && (r = source.read(caller, source.userdata, &piece)) > 0) {
                sent = hasher_add(&hasher, buffer_data(&piece), piece.size);
                if (sent >= 0)
                        sent = task_send(reply.fds[0], &piece, after(DISK_TIMEOUT));
        }

        /* If a send failed because space-hostd stopped reading, the outcome says why it stopped. */
        if (r >= 0)
                r = await_outcome(caller, reply.fds[0]);
        if (r < 0)
                return r;
        return sent < 0 ? -EIO : hasher_finish(&hasher, ret);
}

int blob_store(Caller *caller, BlobSource source, Digest *ret) {
        Db *db = caller->service->db;
        Uuid id = uuid_new();

        int r = db_exec(db,
                        SQL("INSERT INTO blobs (id, organization_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                            id.text, organization_of(caller)));
        if (r >= 0)
                r = write_blob(caller, &id, source, ret);
        if (r < 0) {
                (void) db_exec(db, SQL("UPDATE blobs SET expires_at = now() WHERE id = $1", id.text));
                return r;
        }

        /* If the organization had these bytes already, the earlier copy is renewed and this one is dropped.
         */
        return db_exec(db, SQL("WITH earlier AS (" RENEW_BLOBS "AND id <> $3 RETURNING id) "
                               "UPDATE blobs SET hash = $2, ready = true, expires_at = "
                               " CASE WHEN EXISTS (SELECT FROM earlier) THEN now() ELSE expires_at END "
                               "WHERE id = $3",
                               organization_of(caller), ret->text, id.text));
}

int blob_offer(Caller *caller, const char *template, const char *hash, json_t **row) {
        const char *organization = organization_of(caller);
        Db *db = caller->service->db;
        auto_json json_t *template_row = NULL;
        Uuid id = uuid_new();

        int r = template_load(caller, template, &template_row);
        if (r < 0)
                return r;

        int n_present = db_exec(db, SQL(RENEW_BLOBS, organization, hash));
        if (n_present < 0)
                return n_present;

        /* An earlier offer is used again if it has time left, so that asking often does not pile up rows. */
        r = db_row(db, row,
                   SQL("SELECT id FROM blobs WHERE organization_id = $1 AND hash = $2 AND NOT ready "
                       " AND expires_at > now() + interval '1 hour'",
                       organization, hash));
        if (r == 0)
                r = db_row(db, row,
                           SQL("INSERT INTO blobs (id, organization_id, hash) VALUES ($1, $2, $3) "
                               "ON CONFLICT (id) DO UPDATE SET hash = $3 RETURNING id",
                               id.text, organization, hash));
        if (r >= 0)
                r = token_issue(caller, TOKEN_UPLOAD, *row);
        return r < 0 ? r : n_present > 0;
}

int blob_admit_uploader(Caller *caller, const char *id, const char *token) {
        auto_json json_t *row = NULL;
        Uuid parsed;
        int r = 0;

        if (uuid_parse(id, &parsed) >= 0)
                r = token_find(caller->service, TOKEN_UPLOAD, token, parsed.text, &row);
        if (r > 0)
                r = db_exec(caller->service->db,
                            SQL("SELECT FROM blobs WHERE id = $1 AND expires_at > now()", parsed.text));
        if (r == 0)
                return fail(&caller->fault, FAULT_FORBIDDEN, "this upload URL is wrong, or has expired");
        return r < 0 ? r : token_admit(caller, row);
}

static int discard(Caller *caller, BlobSource source) {
        auto_buffer Buffer piece = {};
        int r;

        while ((r = source.read(caller, source.userdata, &piece)) > 0)
                continue;
        return r;
}

int blob_fill(Caller *caller, const Uuid *id, BlobSource source) {
        Db *db = caller->service->db;
        auto_waiter Waiter lock = {};

        /* Two builds may send the same files at once, and the second must not write over the first. */
        waiter_lock(&lock, &caller->service->locks, id->text);
        int r = db_exec(db, SQL("SELECT FROM blobs WHERE id = $1 AND ready", id->text));
        if (r >= 0)
                r = r > 0 ? discard(caller, source) : write_blob(caller, id, source, &(Digest) {});
        return r < 0 ? r : db_exec(db, SQL("UPDATE blobs SET ready = true WHERE id = $1", id->text));
}
