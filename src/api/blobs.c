/* blobs.c: see blobs.h. */
#include "api/blobs.h"

#include <openssl/evp.h>
#include <sys/socket.h>

#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "lib/ipc/ipc.h"

#define DISK_PATIENCE (10 * MINUTE)

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

static int await_outcome(Caller *caller, int fd) {
        auto_buffer Buffer answer = {};
        int outcome = 0, r = checked(shutdown(fd, SHUT_WR));

        while (r >= 0 && answer.size < sizeof(outcome))
                r = task_read(fd, &answer, sizeof(outcome) - answer.size, after(DISK_PATIENCE));
        if (r >= 0)
                memcpy(&outcome, buffer_data(&answer), sizeof(outcome));
        if (outcome == -EFBIG)
                return fail(&caller->fault, FAULT_TOO_LARGE, "an upload can have %zu GiB",
                            BLOB_SIZE_MAX / GIB);
        return fault_explain(&caller->fault, r < 0 ? r : outcome, "store the upload");
}

int blob_receive(Caller *caller, HttpRequest *http, const char *id, Digest *ret) {
        auto_cleanup(EVP_MD_CTX_freep) EVP_MD_CTX *hash = EVP_MD_CTX_new();
        auto_reply IpcReply reply = {};
        auto_buffer Buffer piece = {};
        unsigned char sum[32];
        int sent = 0;

        int r = hash && EVP_DigestInit(hash, EVP_sha256())
                        ? ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("WriteBlob"), json_pack("{ss}", "id", id),
                                   after(MINUTE), &reply, &caller->fault)
                        : -ENOMEM;
        while (r >= 0 && sent >= 0 && (r = request_read_piece(caller, http, &piece)) > 0)
                sent = EVP_DigestUpdate(hash, buffer_data(&piece), piece.size)
                               ? task_send(reply.fds[0], &piece, after(DISK_PATIENCE))
                               : -ENOMEM;

        /* If it has stopped taking them, it has said why. */
        if (r >= 0)
                r = await_outcome(caller, reply.fds[0]);
        if (r < 0 || sent < 0 || !EVP_DigestFinal(hash, sum, NULL))
                return r < 0 ? r : -EIO;

        hex_encode(sum, sizeof(sum), ret->text);
        return 0;
}
