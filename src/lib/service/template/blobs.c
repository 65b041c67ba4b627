/* blobs.c: takes a blob's row from its creation to ready, streams its bytes to space-hostd, and drops it. */
#include "lib/service/template/blobs.h"

#include <sys/socket.h>

#include "lib/host/jail.h"
#include "lib/model/admission.h"
#include "lib/rack/rack.h"
#include "lib/service/access/tokens.h"
#include "lib/service/template/templates.h"
#include "lib/task/task.h"

#define DISK_TIMEOUT (10 * MINUTE)

/* An upload is admitted again this often, which renews its lease and notices that it was deleted. */
#define READMIT_INTERVAL (2 * SEC)

/* The row of an upload in one step lasts this long unless it is renewed, so one that a crash cut off soon
 * goes. */
#define LEASE "interval '30 minutes'"

/* Keeps the organization's ($1) blobs that have a hash ($2) for at least another day. */
#define RENEW_BLOBS                                                                                          \
        "UPDATE blobs SET expires_at = greatest(expires_at, now() + interval '1 day') "                      \
        "WHERE organization_id = $1 AND hash = $2 AND ready AND expires_at > now() "

/* The size goes at once, so the organization has its quota back before the worker has removed the file. */
#define DROP_BLOB "UPDATE blobs SET expires_at = now(), size_bytes = 0 WHERE id = $1"

/* An upload that is under way. It is charged for its bytes before they are written. */
typedef struct Upload {
        Caller *caller;
        const Uuid *id;
        int64_t wanted, charged, received;
        usec_t readmit_at;
} Upload;

static int refuse_too_large(Caller *caller) {
        return fail(&caller->fault, FAULT_TOO_LARGE, "an upload can have %zu GiB", BLOB_SIZE_MAX / GIB);
}

static int refuse_deleted(Caller *caller) {
        return fail(&caller->fault, FAULT_CONFLICT,
                    "the upload was deleted, or expired, before it was complete");
}

static int admit_and_charge(void *userdata) {
        const Upload *upload = userdata;
        Caller *caller = upload->caller;
        Db *db = caller->service->db;
        auto_json json_t *row = NULL;

        int r = db_row(db, &row,
                       SQL("SELECT whole_mib($2) - whole_mib(size_bytes) AS more_mib FROM blobs "
                           "WHERE id = $1 AND expires_at > clock_timestamp() FOR NO KEY UPDATE",
                           upload->id->text, upload->wanted));
        if (r == 0)
                return refuse_deleted(caller);
        if (r > 0)
                r = admit_storage(db, organization_of(caller), rack_own_node(),
                                  MAX(field_int(row, "more_mib"), 0), &caller->fault);
        return r < 0 ? r
                     : db_exec(db, SQL("UPDATE blobs SET size_bytes = $2, node_id = $3 WHERE id = $1",
                                       upload->id->text, upload->wanted, rack_own_node()));
}

static int charge(Upload *upload, int64_t bytes) {
        upload->wanted = bytes;

        int r = db_transact(upload->caller->service->db, admit_and_charge, upload);
        if (r < 0)
                return r;

        upload->charged = bytes;
        upload->readmit_at = after(READMIT_INTERVAL);

        /* A new time of expiry wakes the workers, so it is set only when half of the lease is over. */
        return db_exec(upload->caller->service->db,
                       SQL("UPDATE blobs SET expires_at = now() + " LEASE " "
                           "WHERE id = $1 AND expires_at > clock_timestamp() AND expires_at < now() + " LEASE
                           " / 2",
                           upload->id->text));
}

/* A body of unknown size is charged an eighth ahead, to save trips to the database, unless only less still
 * fits. */
static int count_piece(Upload *upload, size_t size) {
        upload->received += (int64_t) size;
        if (upload->received > (int64_t) BLOB_SIZE_MAX)
                return refuse_too_large(upload->caller);
        if (upload->received <= upload->charged)
                return monotonic() < upload->readmit_at ? 0 : charge(upload, upload->charged);

        int r = charge(upload, upload->received + upload->received / 8);
        if (r != FAULTED || upload->caller->fault.kind != FAULT_QUOTA)
                return r;

        upload->caller->fault = (Fault) {};
        return charge(upload, (upload->received + (int64_t) MIB - 1) / (int64_t) MIB * (int64_t) MIB);
}

static int await_outcome(Caller *caller, int fd) {
        int outcome = 0, r = checked(shutdown(fd, SHUT_WR));

        if (r >= 0)
                r = task_read_exactly(fd, &outcome, sizeof(outcome), after(DISK_TIMEOUT));
        if (outcome == -ENOSPC)
                return fail(&caller->fault, FAULT_FULL,
                            "the node's storage is too full for this upload, and none of it was kept");
        return fault_explain(&caller->fault, r < 0 ? r : outcome, "store the upload");
}

/* Nothing of the source is read unless the size that it declares fits the quota and the pool. */
static int write_blob(Upload *upload, BlobSource source, Digest *ret) {
        auto_cleanup(hasher_done) Hasher hasher = {};
        auto_reply IpcReply reply = {};
        auto_buffer Buffer piece = {};
        Caller *caller = upload->caller;
        int sent = 0;

        int r = source.size > (int64_t) BLOB_SIZE_MAX ? refuse_too_large(caller)
                                                      : charge(upload, MAX(source.size, 1));
        if (r >= 0)
                r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("WriteBlob"),
                             json_pack("{ss sI}", "id", upload->id->text, "size",
                                       (json_int_t) MAX(source.size, 0)),
                             after(MINUTE), &reply, &caller->fault);
        while (r >= 0 && sent >= 0 && (r = source.read(caller, source.userdata, &piece)) > 0) {
                r = count_piece(upload, piece.size);
                sent = r < 0 ? r : hasher_add(&hasher, buffer_data(&piece), piece.size);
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
        Upload upload = { caller, .id = &id };

        int r = db_exec(db, SQL("INSERT INTO blobs (id, organization_id, expires_at) "
                                "VALUES ($1, $2, now() + " LEASE ") ON CONFLICT DO NOTHING",
                                id.text, organization_of(caller)));
        if (r >= 0)
                r = write_blob(&upload, source, ret);
        if (r < 0) {
                (void) db_exec(db, SQL(DROP_BLOB, id.text));
                return r;
        }

        /* If the organization had these bytes already, the earlier copy is renewed and this one is dropped. A
         * row that is ready has met this statement before. */
        r = db_exec(db, SQL("WITH earlier AS (" RENEW_BLOBS "AND id <> $3 RETURNING id) "
                            "UPDATE blobs SET hash = $2, ready = true, "
                            " size_bytes = CASE WHEN is_new THEN $4::bigint ELSE 0 END, "
                            " expires_at = CASE WHEN is_new THEN now() + interval '1 day' ELSE now() END "
                            "FROM (SELECT count(*) = 0 AS is_new FROM earlier) AS found "
                            "WHERE id = $3 AND (expires_at > clock_timestamp() OR ready)",
                            organization_of(caller), ret->text, id.text, upload.received));
        return r == 0 ? refuse_deleted(caller) : r;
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
        Upload upload = { caller, .id = id };

        /* Two builds may send the same files at once, and the second must not write over the first. */
        waiter_lock(&lock, &caller->service->locks, id->text);
        int r = db_exec(db, SQL("SELECT FROM blobs WHERE id = $1 AND ready", id->text));
        if (r != 0)
                return r < 0 ? r : discard(caller, source);

        /* An offer outlasts a try that has failed, and so does the part of the file that this try has
         * written. */
        r = write_blob(&upload, source, &(Digest) {});
        int n_stored = db_exec(db, SQL("UPDATE blobs SET ready = $2, size_bytes = $3 "
                                       "WHERE id = $1 AND expires_at > clock_timestamp() AND $4",
                                       id->text, r >= 0, MIN(upload.received, upload.charged),
                                       r >= 0 || upload.charged > 0));
        return r < 0 ? r : n_stored == 0 ? refuse_deleted(caller) : n_stored;
}

/* Uploads belong to the whole organization, so a bounded key sees none. */
int blobs_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(
                caller, request,
                SQL("SELECT id, hash, ready, size_bytes, uuid_time(id) AS created_at, expires_at FROM blobs "
                    "WHERE organization_id = $1 AND $2::uuid IS NULL AND expires_at > now() "
                    " AND ($3::uuid IS NULL OR id < $3) ORDER BY id DESC LIMIT $4",
                    CALLER_SCOPE(caller), request->after, request->limit + 1),
                ret);
}

int blob_delete(Caller *caller, const Uuid *id) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT (SELECT id FROM builds WHERE organization_id = $2 AND blobs.ready "
                           "  AND strpos(recipe::text, hash) > 0 LIMIT 1) AS build "
                           "FROM blobs WHERE id = $1 AND organization_id = $2 AND expires_at > now()",
                           id->text, organization_of(caller)));
        if (r == 0)
                return fail(&caller->fault, FAULT_NOT_FOUND,
                            "there is no such upload; GET /v1/blobs lists them");
        if (field(row, "build"))
                return fail(&caller->fault, FAULT_CONFLICT,
                            "the build %s needs this upload; wait for it to end, or cancel it",
                            field_text(row, "build"));
        return r < 0 ? r : db_exec(caller->service->db, SQL(DROP_BLOB, id->text));
}
