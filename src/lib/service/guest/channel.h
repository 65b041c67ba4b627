/* channel.h: a call into a guest that goes on after its first reply: a transfer, a watch or a connection to a
 * port. It keeps the sandbox from idling, waits through a pause, and fails when the VM goes. */
#pragma once

#include "lib/service/guest/guest_call.h"
#include "lib/service/guest/lease.h"

#define CHANNEL_TIMEOUT_FACTOR 10 /* Times the guest timeout. Removing a large tree takes a while. */

typedef struct Channel {
        Caller *caller;
        Uuid sandbox_id;
        Sandbox sandbox; /* As it was last seen. */
        GuestCall call;  /* Has the link, and the last reply. */
        Waiter watcher, stream;
        Lease lease;
        int64_t seq, bytes_sent;
        Buffer output;
        Charge items;
        bool has_answered; /* Before the end of the data. */
} Channel;

#define CHANNEL_INIT { .call.link = AGENT_LINK_INIT }
void channel_done(Channel *channel);
#define auto_channel auto_cleanup(channel_done)

/* Consumes the arguments. */
int channel_open(Channel *channel, Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments);

static inline bool channel_is_open(const Channel *channel) {
        return channel->sandbox.row;
}

/* How long the guest's work on files may keep it silent. */
usec_t channel_deadline(const Channel *channel);

/* Renews the lease, and fails if the VM has gone. Whoever waits in another way calls it when the lease is
 * due. */
int channel_check(Channel *channel);

/* Waits once, and may return early. Only the deadline gives -ETIMEDOUT, with no fault. */
int channel_wait(Channel *channel, uint32_t events, usec_t deadline);

/* Returns 1 and a frame, or 0 if the task was woken or the deadline has passed. A JSON frame becomes the
 * reply, and a failure if it says so. */
int channel_poll(Channel *channel, usec_t deadline, Frame *ret);
int channel_next(Channel *channel, Frame *ret);

/* For a call whose replies hold "items" until the last. The caller is taken to keep every item until the
 * channel is done, so they are charged to its account, and too many of them fail the call. */
int channel_each_item(Channel *channel, int (*take)(const json_t *item, void *userdata), void *userdata);

/* Empties the buffer. */
int channel_send(Channel *channel, Buffer *bytes);
/* In frames. If the guest has reported a failure meanwhile, it returns that. */
int channel_send_data(Channel *channel, const char *data, size_t size);
int channel_end_data(Channel *channel);

/* Ends the data, and takes the last reply. */
int channel_finish(Channel *channel);

/* Once the frames have ended: appends what has come. Returns the count, 0 at the end, or -EAGAIN. */
ssize_t channel_read(Channel *channel, Buffer *out, size_t max);

/* Appends what a "read" gives, in either of its forms, until there is at least that much. */
int channel_collect(Channel *channel, size_t enough, Buffer *out);
