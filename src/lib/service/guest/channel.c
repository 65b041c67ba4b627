/* channel.c: moves frames and bytes over a channel, and watches its sandbox meanwhile.
 *
 * A VM that is killed closes no connection, so the socket alone cannot tell that the guest is gone. Every
 * wait here therefore also ends when the sandbox's row changes, and channel_check() then reads that row
 * again. */
#include "lib/service/guest/channel.h"

#include <sys/socket.h>

/* However little the guest says of an item, it is rendered with all its fields. */
#define ITEM_COST (2 * KIB)
#define ITEMS_MAX 32768

void channel_done(Channel *channel) {
        charge_release(&channel->items);
        guest_call_done(&channel->call);
        waiter_leave(&channel->watcher);
        waiter_leave(&channel->stream);
        lease_done(&channel->lease);
        sandbox_done(&channel->sandbox);
        buffer_done(&channel->output);
        *channel = (Channel) CHANNEL_INIT;
}

int channel_open(Channel *channel, Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments) {
        auto_json json_t *owned = arguments;

        if (!owned)
                return -ENOMEM;

        channel->caller = caller;
        channel->sandbox_id = *sandbox;
        channel->call.name = name;
        channel->call.arguments = owned;
        channel->call.timeout = CHANNEL_TIMEOUT_FACTOR * caller->service->guest_timeout;
        waiter_join(&channel->watcher, &caller->service->watchers, channel->sandbox_id.text);

        /* Only a sandbox's owner may use up its streams. */
        int r = sandbox_load_for_guest(caller, sandbox, &channel->sandbox);
        if (r >= 0)
                r = stream_reserve(caller, channel->sandbox_id.text, &channel->stream);
        if (r >= 0)
                r = guest_call_begin(caller, sandbox, USE_ACCESS, &channel->call, &channel->sandbox);
        channel->call.arguments = NULL;
        lease_begin(&channel->lease, caller->service, sandbox);
        return r;
}

usec_t channel_deadline(const Channel *channel) {
        return after(channel->call.timeout);
}

int channel_check(Channel *channel) {
        Caller *caller = channel->caller;

        lease_keep(&channel->lease);

        while (channel->watcher.signalled) {
                channel->watcher.signalled = false;
                (void) sandbox_refresh(caller, &channel->sandbox);
        }

        const Sandbox *sandbox = &channel->sandbox;
        if (!IS_ONE_OF(sandbox->state, STATE_RUNNING, STATE_PAUSING, STATE_PAUSED, STATE_RESUMING,
                       STATE_SUSPENDING))
                return refuse_not_running(caller, &channel->sandbox_id, sandbox->state);
        if (sandbox->generation != channel->call.target.generation)
                return refuse_not_running(caller, &channel->sandbox_id, STATE_SUSPENDED);
        return 0;
}

/* A check that went to the database may have swallowed a wake that was meant for the caller. */
static bool check_is_due(const Channel *channel) {
        return channel->watcher.signalled || monotonic() >= channel->lease.renew_at;
}

int channel_wait(Channel *channel, uint32_t events, usec_t deadline) {
        if (check_is_due(channel))
                return channel_check(channel);

        usec_t until = MIN(deadline, channel->lease.renew_at);
        (void) (events ? task_wait_fd(channel->call.link.fd, events, until) : task_park(until));
        return monotonic() >= deadline ? -ETIMEDOUT : 0;
}

int channel_poll(Channel *channel, usec_t deadline, Frame *ret) {
        if (check_is_due(channel))
                return channel_check(channel);

        int r = agent_poll(&channel->call.link, MIN(deadline, channel->lease.renew_at), ret);
        if (r <= 0)
                return r == 0 || r == -ETIMEDOUT ? 0 : guest_explain(channel->caller, r, NULL);
        if (ret->type != FRAME_JSON)
                return 1;

        json_decref(channel->call.reply);
        channel->call.reply = agent_parse_reply(&channel->call.link, ret);
        if (!channel->call.reply || field(channel->call.reply, "error"))
                return guest_explain(channel->caller, channel->call.reply ? -EREMOTE : -EBADMSG,
                                     channel->call.reply);
        return 1;
}

int channel_next(Channel *channel, Frame *ret) {
        for (usec_t deadline = channel_deadline(channel); monotonic() < deadline;) {
                int r = channel_poll(channel, deadline, ret);
                if (r == 0)
                        r = sandbox_check_hold(channel->caller, &channel->sandbox);
                if (r != 0)
                        return MIN(r, 0);
        }
        return guest_explain(channel->caller, -ETIMEDOUT, NULL);
}

static int charge_items(Channel *channel, size_t count) {
        size_t size = channel->items.size + MAX(count * ITEM_COST, channel->call.link.reply_charge.size);

        if (size > ITEMS_MAX * ITEM_COST)
                return fail(&channel->caller->fault, FAULT_INVALID,
                            "the answer has more than %d entries, or takes more than %zu MiB; ask for less",
                            ITEMS_MAX, ITEMS_MAX * ITEM_COST / MIB);
        return charge_resize(&channel->items, size);
}

int channel_each_item(Channel *channel, int (*take)(const json_t *item, void *userdata), void *userdata) {
        Frame frame = {};
        int r = 0;

        while (r >= 0 && field(channel->call.reply, "items")) {
                r = charge_items(channel, json_array_size(field(channel->call.reply, "items")));
                for_each_item(item, field(channel->call.reply, "items")) {
                        r = r < 0 ? r : take(item, userdata);
                        task_yield();
                }

                if (r >= 0)
                        r = channel_next(channel, &frame);
                if (r >= 0 && frame.type != FRAME_JSON)
                        r = guest_explain(channel->caller, -EBADMSG, NULL);
        }
        return r;
}

int channel_send(Channel *channel, Buffer *bytes) {
        usec_t deadline = channel_deadline(channel);
        int r = check_is_due(channel) ? channel_check(channel) : 0;

        while (r >= 0) {
                size_t had = bytes->size;

                r = buffer_send(bytes, channel->call.link.fd);
                if (r != -EAGAIN)
                        break;
                if (bytes->size < had)
                        deadline = channel_deadline(channel);
                r = sandbox_check_hold(channel->caller, &channel->sandbox);
                if (r >= 0)
                        r = channel_wait(channel, EPOLLOUT, deadline);
        }
        return r < 0 && r != FAULTED ? guest_explain(channel->caller, r, NULL) : r;
}

int channel_send_data(Channel *channel, const char *data, size_t size) {
        char byte;
        Frame frame;
        int r = 0;

        for (size_t done = 0; r >= 0 && done < size; done += FRAME_OUTPUT_MAX) {
                r = frame_append_output(&channel->output, FRAME_STDOUT, ++channel->seq, data + done,
                                        MIN(size - done, FRAME_OUTPUT_MAX));
                if (r >= 0)
                        r = channel_send(channel, &channel->output);
                task_yield();
        }

        channel->bytes_sent += (int64_t) size;

        /* An answer before the end is a failure, or an archive that has ended before its padding has. */
        if (r >= 0 && !channel->has_answered && recv(channel->call.link.fd, &byte, 1, MSG_PEEK) > 0) {
                r = channel_next(channel, &frame);
                channel->has_answered = true;
        }
        return r;
}

int channel_end_data(Channel *channel) {
        auto_json json_t *end = json_object();

        int r = frame_append_json(&channel->output, end);
        return r < 0 ? r : channel_send(channel, &channel->output);
}

int channel_finish(Channel *channel) {
        Frame frame = { .type = FRAME_JSON };

        int r = channel_end_data(channel);
        if (r >= 0 && !channel->has_answered)
                r = channel_next(channel, &frame);
        if (r >= 0 && frame.type != FRAME_JSON)
                return guest_explain(channel->caller, -EBADMSG, NULL);
        if (r >= 0)
                open_entry_end(&channel->call.entry, "ok",
                               json_pack("{sI}", "bytes", (json_int_t) channel->bytes_sent));
        return r;
}

static ssize_t read_raw(AgentLink *link, Buffer *out, size_t max) {
        buffer_consume(&link->input, link->consumed);
        link->consumed = 0;
        if (link->input.size == 0) {
                buffer_done(&link->input);
                return buffer_read(out, link->fd, max);
        }

        size_t size = MIN(link->input.size, max);
        int r = buffer_append(out, buffer_data(&link->input), size);
        link->consumed = size;
        return r < 0 ? r : (ssize_t) size;
}

ssize_t channel_read(Channel *channel, Buffer *out, size_t max) {
        ssize_t count = read_raw(&channel->call.link, out, max);

        channel->call.link.raw_left -= MAX(count, 0);
        return count;
}

static int collect_frames(Channel *channel, size_t enough, Buffer *out) {
        int r = 0;

        for (usec_t deadline = channel_deadline(channel); r >= 0 && out->size < enough;) {
                Frame frame = {};

                r = monotonic() < deadline ? channel_next(channel, &frame)
                                           : guest_explain(channel->caller, -ETIMEDOUT, NULL);
                if (r < 0 || frame.type == FRAME_JSON)
                        break;
                r = buffer_append(out, frame.data, frame.size);
        }
        return r;
}

int channel_collect(Channel *channel, size_t enough, Buffer *out) {
        int64_t size = field_int_or(channel->call.reply, "size", -1);
        int r = 0;

        if (size < 0)
                return collect_frames(channel, enough, out);

        enough = MIN(enough, (size_t) size);
        for (usec_t deadline = channel_deadline(channel); r >= 0 && out->size < enough;) {
                ssize_t count = channel_read(channel, out, enough - out->size);

                r = count == -EAGAIN ? channel_wait(channel, EPOLLIN, deadline) : count > 0 ? 0 : -ECONNRESET;
        }
        return r < 0 && r != FAULTED ? guest_explain(channel->caller, r, NULL) : r;
}
