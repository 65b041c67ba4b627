/* blobs.c: see blobs.h. */
#include "api/transfer/blobs.h"

#include <sys/socket.h>

#include "lib/host/jail.h"
#include "lib/rack/rack.h"

#define DISK_TIMEOUT (10 * MINUTE)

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

int blob_receive(Caller *caller, HttpRequest *http, const char *id, Digest *ret) {
        auto_cleanup(hasher_done) Hasher hasher = {};
        auto_reply IpcReply reply = {};
        auto_buffer Buffer piece = {};
        int sent = 0;

        int r = db_exec(caller->service->db,
                        SQL("UPDATE blobs SET node_id = $2 WHERE id = $1", id, rack_own_node()));
        if (r >= 0)
                r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("WriteBlob"), json_pack("{ss}", "id", id),
                             after(MINUTE), &reply, &caller->fault);
        while (r >= 0 && sent >= 0 && (r = request_read_piece(caller, http, &piece)) > 0) {
                sent = hasher_add(&hasher, buffer_data(&piece), piece.size);
                if (sent >= 0)
                        sent = task_send(reply.fds[0], &piece, after(DISK_TIMEOUT));
        }

        /* If it has stopped taking them, it has said why. */
        if (r >= 0)
                r = await_outcome(caller, reply.fds[0]);
        return r < 0 ? r : sent < 0 ? -EIO : hasher_finish(&hasher, ret);
}
