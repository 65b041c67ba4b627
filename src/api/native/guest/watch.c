/* watch.c: the stream of a file watch. Nothing is replayed, so a client is told wherever it may have missed
 * events. */
#include "api/native/guest/frame_writer.h"
#include "api/native/guest/handlers.h"
#include "lib/service/guest/channel.h"
#include "lib/service/guest/session.h"

#define REVOKED 1

typedef struct Watching {
        FrameWriter *writer;
        Caller *caller;
        const json_t *target;
        Channel channel;
        Waiter watcher;
        int64_t id; /* Of the last frame. */
} Watching;

static void watching_done(Watching *watching) {
        channel_done(&watching->channel);
        waiter_leave(&watching->watcher);
}

static int open_watch(Watching *watching) {
        return channel_open(&watching->channel, watching->caller, &watching->writer->call->sandbox, "watch",
                            json_copy((json_t *) watching->target));
}

static void send_resync(Watching *watching, const char *reason) {
        frame_writer_send(watching->writer, "resync_required", ++watching->id,
                          json_pack("{ss}", "reason", reason));
}

static void send_change(Watching *watching, const json_t *event) {
        const char *kind = field_text(event, "kind"), *root = field_text_or(event, "root", "");

        if (streq(kind, "overflow")) {
                send_resync(watching, "file_watch_restarted");
                return;
        }

        watching->id++;
        frame_writer_send(watching->writer, "file_event", watching->id,
                          json_pack("{sI ss++ ss}", "seq", (json_int_t) watching->id, "path",
                                    streq(root, "/") ? "" : root, "/", field_text_or(event, "path", ""),
                                    "kind",
                                    STR_IN_SET(kind, "created", "modified", "removed", "renamed", "chmod")
                                            ? kind
                                            : "unknown"));
}

/* A watch does not undo a suspend: it waits for something else to wake the sandbox. */
static int follow_sandbox(Watching *watching) {
        Call *call = watching->writer->call;
        auto_sandbox Sandbox sandbox = {};

        watching->watcher.signalled = false;
        if (session_is_revoked(watching->caller, &call->id))
                return REVOKED;
        if (channel_is_open(&watching->channel))
                return 0;

        int r = sandbox_load(watching->caller, &call->sandbox, &sandbox);
        if (r >= 0 && IS_ONE_OF(sandbox.state, STATE_STOPPING, STATE_STOPPED, STATE_DELETING, STATE_FAILED))
                return refuse_not_running(watching->caller, &call->sandbox, sandbox.state);
        if (r < 0 || sandbox.state != STATE_RUNNING)
                return r;

        r = open_watch(watching);
        if (r >= 0)
                send_resync(watching, "file_watch_restarted");
        return r;
}

static int take_turn(Watching *watching) {
        FrameWriter *writer = watching->writer;
        Channel *channel = &watching->channel;
        Frame frame;

        if (watching->watcher.signalled)
                return follow_sandbox(watching);
        if (writer->socket.is_ready)
                return 0;
        if (!channel_is_open(channel)) {
                (void) task_park(writer->wake_at);
                return 0;
        }

        int r = frame_writer_congested(writer) ? channel_wait(channel, 0, writer->wake_at)
                                               : channel_poll(channel, writer->wake_at, &frame);
        if (r > 0)
                send_change(watching, channel->call.reply);
        if (r >= 0 || r == -ETIMEDOUT)
                return 0;

        /* The connection may break a moment before the database says that the VM is gone. */
        if (watching->caller->fault.kind != FAULT_CONFLICT)
                task_sleep(SEC);
        watching->caller->fault = (Fault) {};
        channel_done(channel);
        watching->watcher.signalled = true;
        return 0;
}

int stream_watch(FrameWriter *writer, const Session *session, int64_t position) {
        Call *call = writer->call;
        auto_cleanup(watching_done) Watching watching = { writer, &call->caller, session->target,
                                                          CHANNEL_INIT, .id = MIN(position, FRAME_SEQ_MAX) };

        waiter_join(&watching.watcher, &call->caller.service->watchers, call->sandbox.text);
        int r = open_watch(&watching);
        if (r >= 0)
                r = session_open(&call->caller, &call->id);
        if (r < 0)
                return r;

        frame_writer_begin(writer);
        send_attached(writer, session, &watching.channel.sandbox);
        if (position > 0)
                send_resync(&watching, "cursor_replay_unavailable");

        for (r = 0; r == 0 && frame_writer_is_alive(writer);)
                r = take_turn(&watching);
        if (r == REVOKED)
                frame_writer_send(writer, "closed", ++watching.id, json_pack("{ss}", "reason", "revoked"));
        if (r < 0)
                frame_writer_send_error(writer, "backend_stream_error", r);
        return 0;
}
