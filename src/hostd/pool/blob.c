/* blob.c: copies an upload between a socket and the pool. A child does it, so that no daemon waits for the
 * disk, and it never looks into the bytes. */
#include "hostd/pool/blob.h"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "hostd/child.h"
#include "hostd/pool/pool.h"
#include "lib/base/file.h"
#include "lib/host/jail.h"

static int send_blob(const char *path, int peer) {
        struct stat status;
        auto_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

        if (fd < 0 || fstat(fd, &status) < 0)
                return negative_errno();

        int r = write_all(peer, &(int64_t) { status.st_size }, sizeof(int64_t));
        while (r >= 0 && (r = checked(sendfile(peer, fd, NULL, GIB))) > 0)
                continue;
        return r;
}

static int store_blob(const char *path, int peer) {
        static char piece[MIB];
        auto_fd int fd = checked(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
        int r = MIN(fd, 0);

        for (size_t total = 0; r >= 0;) {
                ssize_t size = recv(peer, piece, sizeof(piece), MSG_WAITALL);

                if (size <= 0)
                        return checked(size < 0 ? size : fsync(fd));
                total += (size_t) size;
                if (total > BLOB_SIZE_MAX)
                        return -EFBIG;

                r = room_require(size, NULL);
                if (r >= 0)
                        r = write_all(fd, piece, (size_t) size);
        }
        return r;
}

static _Noreturn void run_child(const Uuid *id, bool writes, int peer) {
        const char *path = POOL_PATH("blobs", id->text, "/data");

        if (dup2(peer, STDIN_FILENO) < 0 || close_inherited() < 0)
                _exit(EXIT_FAILURE);
        if (!writes)
                _exit(send_blob(path, STDIN_FILENO) < 0);

        (void) mkdir(POOL_PATH("blobs", id->text, ""), 0700);
        int r = store_blob(path, STDIN_FILENO);
        if (r < 0)
                (void) pool_remove(POOL_PATH("blobs", id->text, ""));
        _exit(write_all(STDIN_FILENO, &r, sizeof(r)) < 0);
}

int blob_open(const Uuid *id, bool writes) {
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();

        auto_fd int theirs = ends[0], own = ends[1];
        int r = fcntl(theirs, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : checked(fork());
        if (r == 0)
                run_child(id, writes, own);
        if (r > 0)
                r = reap_later(r);
        return r < 0 ? r : TAKE_FD(theirs);
}
