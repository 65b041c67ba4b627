/* launcher.c: forks the launchers, and passes calls and descriptors to them over socket pairs. */
#include "hostd/launcher.h"

#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "lib/base/cpus.h"
#include "lib/base/log.h"
#include "lib/task/semaphore.h"

#define LAUNCHERS_MIN 2
#define LAUNCHERS_MAX 16
#define CALL_TIMEOUT (5 * MINUTE)

struct Launchers {
        Semaphore turns;
        int idle[LAUNCHERS_MAX]; /* The sockets of those that have no call. */
        size_t n_idle;
};

/* Both ends are the same program at the same address, so a function's address is good in either. */
typedef struct Message {
        LauncherFunction function;
        int result;
        bool has_fd[LAUNCHER_FDS_MAX];
        alignas(max_align_t) char argument[LAUNCHER_ARGUMENT_SIZE_MAX];
} Message;

typedef union Rights {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(LauncherFds))];
} Rights;

void launcher_fds_done(LauncherFds *fds) {
        for (size_t i = 0; i < LAUNCHER_FDS_MAX; i++)
                fd_close(&fds->all[i]);
}

/* Closes the descriptors. It never has to wait, since a socket has one message at a time. */
static int send_message(int socket, Message *message, LauncherFds *fds) {
        int sent[LAUNCHER_FDS_MAX];
        size_t count = 0;

        for (size_t i = 0; i < LAUNCHER_FDS_MAX; i++) {
                message->has_fd[i] = fds->all[i] >= 0;
                if (message->has_fd[i])
                        sent[count++] = fds->all[i];
        }

        Rights rights = { .header = { CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
        struct msghdr header = { .msg_iov = &(struct iovec) { message, sizeof(*message) },
                                 .msg_iovlen = 1,
                                 .msg_control = &rights,
                                 .msg_controllen = CMSG_SPACE(count * sizeof(int)) };

        memcpy(CMSG_DATA(&rights.header), sent, count * sizeof(int));
        int r = checked(sendmsg(socket, &header, MSG_NOSIGNAL));
        launcher_fds_done(fds);
        return r;
}

/* If the process has no room for all of the descriptors, that becomes the message's result. */
static int receive_message(int socket, int flags, Message *message, LauncherFds *fds) {
        Rights rights = {};
        struct msghdr header = { .msg_iov = &(struct iovec) { message, sizeof(*message) },
                                 .msg_iovlen = 1,
                                 .msg_control = &rights,
                                 .msg_controllen = sizeof(rights) };

        ssize_t size = recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
        if (size != sizeof(*message))
                return size < 0 ? negative_errno() : -ECONNRESET;

        size_t count = header.msg_controllen > 0 ? (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
        for (size_t i = 0, taken = 0; i < LAUNCHER_FDS_MAX && taken < count; i++)
                if (message->has_fd[i])
                        memcpy(&fds->all[i], CMSG_DATA(&rights.header) + taken++ * sizeof(int), sizeof(int));
        if (header.msg_flags & MSG_CTRUNC)
                message->result = -EMFILE;
        return 0;
}

static _Noreturn void serve(const Host *host, int socket) {
        for (;;) {
                LauncherFds fds = LAUNCHER_FDS_INIT;
                Message message;

                if (receive_message(socket, 0, &message, &fds) < 0)
                        _exit(EXIT_FAILURE);
                if (message.result >= 0)
                        message.result = message.function(host, message.argument, &fds);
                if (send_message(socket, &message, &fds) < 0)
                        _exit(EXIT_FAILURE);
        }
}

/* What a launcher has left half done is unknown, and a new daemon knows how to deal with that. */
static _Noreturn void give_up(int error) {
        log_errno(error, "A launcher has failed");
        _exit(EXIT_FAILURE);
}

static int fork_launcher(const Host *host) {
        pid_t daemon = getpid();
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();

        auto_fd int ours = ends[0], theirs = ends[1];
        pid_t pid = fork();
        if (pid != 0)
                return pid < 0 ? negative_errno() : TAKE_FD(ours);

        if (prctl(PR_SET_NAME, "space-launcher") < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
            getppid() != daemon)
                _exit(EXIT_FAILURE);
        serve(host, theirs);
}

int launchers_start(Host *host) {
        Launchers *launchers = host->launchers = calloc(1, sizeof(Launchers));
        if (!launchers)
                return -ENOMEM;

        launchers->turns.limit = cpus_for_daemon(LAUNCHERS_MIN, LAUNCHERS_MAX);
        while (launchers->n_idle < launchers->turns.limit) {
                int socket = fork_launcher(host);
                if (socket < 0)
                        return socket;
                launchers->idle[launchers->n_idle++] = socket;
        }
        return 0;
}

static int await_answer(int socket, Message *message, LauncherFds *fds) {
        int r = -EAGAIN;

        for (usec_t deadline = after(CALL_TIMEOUT); r == -EAGAIN;) {
                r = task_wait_fd(socket, EPOLLIN, deadline);
                if (r >= 0)
                        r = receive_message(socket, MSG_DONTWAIT, message, fds);
        }
        return r;
}

int launcher_call(Host *host, LauncherFunction function, const void *argument, size_t size,
                  LauncherFds *fds) {
        Launchers *launchers = host->launchers;
        Message message = { .function = function };
        auto_permit Permit turn = {};

        int r = size > sizeof(message.argument) ? -E2BIG : semaphore_acquire(&launchers->turns, NEVER, &turn);
        if (r < 0)
                return r;

        int socket = launchers->idle[--launchers->n_idle];
        if (size > 0)
                memcpy(message.argument, argument, size);
        r = send_message(socket, &message, fds);
        if (r >= 0)
                r = await_answer(socket, &message, fds);
        if (r < 0)
                give_up(r);

        launchers->idle[launchers->n_idle++] = socket;
        return message.result;
}
