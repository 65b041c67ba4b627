/* recorder.c: recorders, which are watches that go on without a connection and keep their events until the
 * host asks for them. Each is a helper that stays. The agent keeps a socket to it, and passes the host's
 * later connections over that socket. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "agent/calls.h"
#include "agent/files/files.h"
#include "agent/files/watch.h"
#include "agent/process/cgroup.h"
#include "lib/base/text.h"

#define RECORDERS_MAX 64
#define EVENTS_MAX 16384
#define QUESTION_SIZE_MAX (4 * KIB)

typedef struct Event {
        char *path;
        const char *root, *kind;
        usec_t time;
} Event;

typedef struct Recorder {
        const json_t *request;
        json_t *roots; /* The events borrow these. */
        Event events[EVENTS_MAX];
        int64_t dropped, last; /* Events are numbered from 1. */
        int64_t asked;         /* The last event when it was last asked. */
        usec_t started, lost_until;
} Recorder;

typedef union Passed {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
} Passed;

static void drop_through(Recorder *recorder, int64_t seq) {
        while (recorder->dropped < seq)
                free(recorder->events[++recorder->dropped % EVENTS_MAX].path);
}

static void record(Watch *watch, const char *root, const char *path, const char *kind) {
        Recorder *recorder = watch->userdata;
        const json_t *included = field(recorder->request, "include");
        Event *last = &recorder->events[recorder->last % EVENTS_MAX];

        if (streq(kind, "overflow")) {
                recorder->lost_until = wall_clock();
                return;
        }
        if (json_array_size(included) > 0 && !path_matches_any(path, included))
                return;
        if (recorder->last > recorder->asked && streq(last->path, path) && streq(last->kind, kind) &&
            streq(last->root, root)) {
                last->time = wall_clock();
                return;
        }

        if (recorder->last - recorder->dropped == EVENTS_MAX) {
                recorder->lost_until = MAX(recorder->lost_until,
                                           recorder->events[(recorder->dropped + 1) % EVENTS_MAX].time);
                drop_through(recorder, recorder->dropped + 1);
        }
        for_each_text(kept, recorder->roots)
                if (streq(kept, root))
                        root = kept;
        recorder->events[++recorder->last % EVENTS_MAX] = (Event) { strdup(path), root, kind, wall_clock() };
}

static json_t *describe_event(const Recorder *recorder, const Event *event) {
        char whole[2 * PATH_MAX];
        json_t *entry = NULL;

        if (field_bool(recorder->request, "entries"))
                (void) describe_path(text_set(whole, "%s/%s", event->root, event->path), &entry);
        return json_pack("{so so ss sI so*}", "root", name_to_json(event->root), "path",
                         name_to_json(event->path), "kind", event->kind, "time_usec",
                         (json_int_t) event->time, "entry", entry);
}

static json_t *describe_recorder(const Recorder *recorder) {
        return json_pack("{sI sI sI sI}", "started_usec", (json_int_t) recorder->started, "lost_until_usec",
                         (json_int_t) recorder->lost_until, "dropped", (json_int_t) recorder->dropped, "last",
                         (json_int_t) recorder->last);
}

static int answer(Recorder *recorder, int fd, const json_t *question) {
        Helper helper = { .fd = fd };

        int r = checked(fcntl(fd, F_SETFL, 0));
        for (int64_t seq = CLAMP(field_int(question, "after"), recorder->dropped, recorder->last) + 1;
             r >= 0 && seq <= recorder->last; seq++) {
                const Event *event = &recorder->events[seq % EVENTS_MAX];

                if (event->path && event->time >= field_int(question, "since_usec"))
                        r = helper_add_item(&helper, describe_event(recorder, event));
        }
        if (r >= 0)
                r = helper_flush_items(&helper);
        json_decref(helper.batch);

        recorder->asked = recorder->last;
        return r < 0 ? r : helper_send(&helper, describe_recorder(recorder));
}

/* Answers one question that the agent has passed on. Returns false once the agent has hung up. */
static bool serve(Recorder *recorder, int control) {
        char text[QUESTION_SIZE_MAX];
        Passed passed;
        struct msghdr message = { .msg_iov = &(struct iovec) { text, sizeof(text) },
                                  .msg_iovlen = 1,
                                  .msg_control = &passed,
                                  .msg_controllen = sizeof(passed) };
        auto_fd int fd = -EBADF;

        ssize_t size = recvmsg(control, &message, 0);
        if (size <= 0 || message.msg_controllen == 0)
                return size > 0;
        memcpy(&fd, CMSG_DATA(&passed.header), sizeof(fd));

        /* After a restore, nobody is left at the other end of an old connection. */
        (void) setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval) { .tv_sec = 10 },
                          sizeof(struct timeval));

        auto_json json_t *question = json_loadb(text, (size_t) size, 0, NULL);
        if (answer(recorder, fd, question) >= 0 && field_bool(question, "consume"))
                drop_through(recorder, recorder->last);
        return true;
}

static json_t *work_record(Helper *helper) {
        static Recorder recorder;
        Watch watch = { .recursive = field_bool(helper->request, "recursive"),
                        .excluded = field(helper->request, "exclude"),
                        .report = record,
                        .userdata = &recorder };

        recorder.request = helper->request;
        recorder.started = wall_clock();
        recorder.roots = json_array();
        for_each_text(root, field(helper->request, "roots")) {
                helper_resolve(helper, root, helper->path);
                json_array_append_new(recorder.roots, json_string_nocheck(helper->path));

                int r = watch_add_root(&watch, helper->path);
                if (r < 0)
                        return helper_failure(r, "watch", helper->path);
        }
        if (helper_send(helper, describe_recorder(&recorder)) < 0)
                return NULL;
        fd_close(&helper->fd);

        /* Events are drained first, so that an answer has all that happened before its question. */
        struct pollfd ready[] = { { .fd = helper->extra_fd, .events = POLLIN },
                                  { .fd = watch.fd, .events = POLLIN } };
        do
                if (poll(ready, ELEMENTSOF(ready), -1) > 0)
                        watch_drain(&watch);
        while (ready[0].revents == 0 || serve(&recorder, helper->extra_fd));
        return NULL;
}

static void stop(Agent *agent, const char *id) {
        auto_fd int control = (int) field_int_or(agent->recorders, id, -EBADF);

        if (control >= 0)
                json_object_del(agent->recorders, id);
}

static void forget_dead(Agent *agent) {
        const char *id;
        json_t *control;
        void *next;

        json_object_foreach_safe(agent->recorders, next, id, control)
                if (poll(&(struct pollfd) { .fd = (int) json_integer_value(control) }, 1, 0) > 0)
                        stop(agent, id);
}

json_t *call_record(Connection *connection, json_t *request) {
        Agent *agent = connection->agent;
        const char *id = field_text_or(request, "id", "");
        int ends[2];

        stop(agent, id);
        forget_dead(agent);
        if (json_object_size(agent->recorders) >= RECORDERS_MAX)
                return call_error("too_many", "the sandbox has %d watchers already", RECORDERS_MAX);
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
                return helper_failure(negative_errno(), "start", "a watcher");

        auto_fd int control = ends[0], theirs = ends[1];

        int r = helper_start(connection, request, GROUP_RECORDERS, theirs, work_record);
        if (r < 0)
                return helper_failure(r, "start", "a watcher");

        agent->recorders = agent->recorders ? agent->recorders : json_object();
        if (json_object_set_new(agent->recorders, id, json_integer(control)) >= 0)
                TAKE_FD(control);
        return NULL;
}

json_t *call_recorded(Connection *connection, json_t *request) {
        auto_json json_t *question = json_pick(request, "after", "since_usec", "consume");
        int fd = sd_event_source_get_io_fd(connection->socket);
        int control =
                (int) field_int_or(connection->agent->recorders, field_text_or(request, "id", ""), -EBADF);
        char text[QUESTION_SIZE_MAX];
        Passed passed = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS } };
        struct iovec part = { text, MIN(json_dumpb(question, text, sizeof(text), 0), sizeof(text)) };

        if (control < 0)
                return call_error("no_such_watcher", "there is no such watcher");

        memcpy(CMSG_DATA(&passed.header), &fd, sizeof(fd));
        if (sendmsg(control,
                    &(struct msghdr) { .msg_iov = &part,
                                       .msg_iovlen = 1,
                                       .msg_control = &passed,
                                       .msg_controllen = sizeof(passed) },
                    MSG_NOSIGNAL) < 0)
                return errno == EAGAIN ? call_error("too_many", "the watcher is busy")
                                       : call_error("no_such_watcher", "there is no such watcher");

        connection->complete = true;
        return NULL;
}

json_t *call_stop_recording(Connection *connection, json_t *request) {
        const char *id = field_text_or(request, "id", "");

        if (!field(connection->agent->recorders, id))
                return call_error("no_such_watcher", "there is no such watcher");
        stop(connection->agent, id);
        return json_object();
}
