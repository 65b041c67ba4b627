/* client.c: connects to an agent through space-hostd or space-link, and exchanges frames with it. */
#include "lib/agent/client.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>

#include "lib/rack/rack.h"
#include "lib/task/offload.h"
#include "lib/task/stopwatch.h"
#include "lib/task/task.h"

/* A SYN sent as the guest comes up can be lost, and the kernel would wait a second to send another. */
#define CONNECT_FIRST_TRY (250 * MSEC)
#define CONNECT_LONGEST_TRY (2 * SEC)
#define REFUSED_DELAY (20 * MSEC)
#define NODE_TIMEOUT (3 * SEC) /* Enough for its space-link to restart. */

/* Bounds the output that is in flight, and lost, when a daemon dies. */
#define RECEIVE_BUFFER_SIZE (256 * KIB)

/* What the input's buffer grows to for frames of output. A command is never refused for that. */
#define INPUT_FREE (4 * FRAME_OUTPUT_MAX)

void agent_link_done(AgentLink *link) {
        fd_close(&link->fd);
        buffer_done(&link->input);
        link->consumed = 0;
        link->ready_for = NULL;
        charge_release(&link->input_charge);
        charge_release(&link->reply_charge);
        link->vmm_watch = sd_event_source_disable_unref(link->vmm_watch);
}

static int on_vmm_exit(sd_event_source *source, int, uint32_t, void *userdata) {
        AgentLink *link = userdata;

        link->vmm_has_exited = true;
        task_wake(link->task);
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

int agent_watch_vmm(AgentLink *link, int pidfd) {
        /* The loop takes each descriptor once, and several links may watch one VMM. */
        auto_fd int copy = fcntl(pidfd, F_DUPFD_CLOEXEC, 0);
        if (copy < 0)
                return negative_errno();

        int r = sd_event_add_io(task_event(), &link->vmm_watch, copy, EPOLLIN, on_vmm_exit, link);
        if (r < 0)
                return r;

        link->task = task_current();
        (void) TAKE_FD(copy);
        return sd_event_source_set_io_fd_own(link->vmm_watch, true);
}

static int open_socket(const char *machine, usec_t deadline) {
        auto_reply IpcReply reply = {};
        Fault ignored = {};

        int r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("OpenSocket"), json_pack("{ss}", "machine", machine),
                         deadline, &reply, &ignored);
        if (r < 0)
                return r;
        if (reply.n_fds != 1)
                return -EPROTO;

        /* Close with a reset: a socket that lingered would keep the sandbox's namespace alive. */
        static const struct linger reset = { .l_onoff = 1, .l_linger = 0 };
        static const int on = 1, receive_size = RECEIVE_BUFFER_SIZE;
        if (setsockopt(reply.fds[0], SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ||
            setsockopt(reply.fds[0], SOL_SOCKET, SO_RCVBUF, &receive_size, sizeof(receive_size)) < 0 ||
            setsockopt(reply.fds[0], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0)
                return negative_errno();
        return TAKE_FD(reply.fds[0]);
}

static bool is_interrupted(const AgentLink *link) {
        return link->interrupt && *link->interrupt;
}

static int try_connect(const AgentLink *link, int fd, usec_t deadline) {
        IN_STAGE(STAGE_GUEST);
        const struct sockaddr_in agent = {
                .sin_family = AF_INET,
                .sin_port = htons(AGENT_PORT),
                .sin_addr.s_addr = inet_addr(GUEST_ADDRESS),
        };

        while (connect(fd, (const struct sockaddr *) &agent, sizeof(agent)) < 0 && errno != EISCONN) {
                if (errno != EINPROGRESS && errno != EALREADY)
                        return negative_errno();

                if (link->vmm_has_exited)
                        return -ESRCH;

                int r = is_interrupted(link) ? -EINTR : task_wait_fd(fd, EPOLLOUT, deadline);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int connect_remotely(AgentLink *link, const char *machine, usec_t deadline) {
        for (usec_t timeout = after(NODE_TIMEOUT);; task_sleep(CONNECT_FIRST_TRY)) {
                int fd = rack_dial(link->node.text,
                                   json_pack("{ss ss}", "service", "agent", "machine", machine), deadline,
                                   &(Fault) {});
                if (fd >= 0) {
                        link->fd = fd;
                        return 0;
                }
                if (is_interrupted(link))
                        return -EINTR;
                if (fd == -ESRCH || monotonic() >= (fd == -EHOSTDOWN ? MIN(timeout, deadline) : deadline))
                        return fd;
        }
}

int agent_connect(AgentLink *link, const char *machine, usec_t deadline) {
        if (link->node.text[0] && rack_is_remote(link->node.text))
                return connect_remotely(link, machine, deadline);

        for (usec_t span = CONNECT_FIRST_TRY;; span = MIN(2 * span, CONNECT_LONGEST_TRY)) {
                auto_fd int fd = open_socket(machine, deadline);
                if (fd < 0)
                        return fd;

                usec_t try_deadline = after(span);
                int r = try_connect(link, fd, MIN(try_deadline, deadline));
                if (r >= 0) {
                        link->fd = TAKE_FD(fd);
                        return 0;
                }
                if (r == -EINTR || r == -ESRCH)
                        return r;
                if (r != -ETIMEDOUT)
                        task_sleep(span / CONNECT_FIRST_TRY * REFUSED_DELAY);
                if (monotonic() >= deadline)
                        return r;
        }
}

int agent_send(AgentLink *link, const char *token, const char *call, const json_t *arguments,
               usec_t deadline) {
        auto_json json_t *request =
                json_pack("{si ss? ss so*}", "version", AGENT_PROTOCOL_VERSION, "token", token, "call", call,
                          "keep", link->asks_to_keep ? json_true() : NULL);
        if (!request || (arguments && json_object_update(request, (json_t *) arguments) < 0))
                return -ENOMEM;

        auto_buffer Buffer output = {};
        int r = frame_append_json(&output, request);
        IN_STAGE(STAGE_GUEST);
        return r < 0 ? r : task_send(link->fd, &output, deadline);
}

int agent_begin(AgentLink *link, const char *machine, const char *token, const char *call,
                const json_t *arguments, usec_t deadline) {
        int r = agent_connect(link, machine, deadline);
        return r < 0 ? r : agent_send(link, token, call, arguments, deadline);
}

int agent_poll(AgentLink *link, usec_t deadline, Frame *ret) {
        buffer_consume(&link->input, link->consumed);
        link->consumed = 0;

        int r = frame_parse(&link->input, FRAME_REPLY_MAX, ret);
        if (r == 0) {
                IN_STAGE(STAGE_GUEST);

                r = link->vmm_has_exited ? 0 : task_wait_fd(link->fd, EPOLLIN, deadline);
                if (r < 0)
                        return r;

                ssize_t count = buffer_read(&link->input, link->fd, FRAME_OUTPUT_MAX);
                if (count == -EAGAIN && link->vmm_has_exited)
                        return -ESRCH;
                if (count <= 0)
                        return count == -EAGAIN ? 0 : count == 0 ? -ECONNRESET : (int) count;
                if (link->input.capacity > INPUT_FREE &&
                    charge_resize(&link->input_charge, link->input.capacity) < 0)
                        return -ENOBUFS;
                r = frame_parse(&link->input, FRAME_REPLY_MAX, ret);
        }
        if (r > 0 && ret->type == FRAME_JSON &&
            charge_resize(&link->reply_charge, json_estimate_size(ret->data, ret->size, FRAME_VALUES_MAX)) <
                    0)
                return -ENOBUFS;
        if (r > 0)
                link->consumed = ret->wire_size;
        return r;
}

typedef struct Parsing {
        const Frame *frame;
        json_t *message;
} Parsing;

static int parse(void *userdata) {
        Parsing *parsing = userdata;

        parsing->message = frame_to_json(parsing->frame);
        return 0;
}

json_t *agent_parse_reply(AgentLink *link, const Frame *frame) {
        Parsing parsing = { .frame = frame };

        (void) offload_if(frame->type == FRAME_JSON && frame->size > OFFLOAD_SIZE, parse, &parsing);
        link->ready_for = field_is(parsing.message, "ready", READY_FOR_ANY)     ? READY_FOR_ANY
                          : field_is(parsing.message, "ready", READY_FOR_FILES) ? READY_FOR_FILES
                                                                                : NULL;
        link->raw_left = MAX(field_int(parsing.message, "size"), 0);
        return parsing.message;
}

int agent_receive(AgentLink *link, usec_t deadline, json_t **ret) {
        Frame frame;
        int r;

        do
                r = is_interrupted(link) ? -EINTR : agent_poll(link, deadline, &frame);
        while (r == 0);
        if (r < 0)
                return r;

        auto_json json_t *reply = agent_parse_reply(link, &frame);
        if (!reply)
                return -EBADMSG;

        r = field(reply, "error") ? -EREMOTE : 0;
        if (ret)
                *ret = TAKE_PTR(reply);
        return r;
}

int agent_call(const char *machine, const char *token, const char *call, const json_t *arguments,
               usec_t deadline, json_t **ret) {
        auto_agent_link AgentLink link = AGENT_LINK_INIT;

        int r = agent_begin(&link, machine, token, call, arguments, deadline);
        return r < 0 ? r : agent_receive(&link, deadline, ret);
}

const char *agent_strerror(int error) {
        switch (error) {
        case -ETIMEDOUT:
                return "did not answer in time";
        case -ESRCH:
                return "is gone, with its VM";
        case -EHOSTDOWN:
                return "is on a node that does not answer";
        case -EBADMSG:
                return "sent something that is not the protocol";
        case -ENOBUFS:
                return "sent more than is left of your share of the node's memory";
        case -EREMOTE:
                return "refused the call";
        case -ECONNRESET:
        case -EPIPE:
                return "closed the connection";
        default:
                return "cannot be reached";
        }
}
