/* sse.h: server-sent event streams about one sandbox, or one organization. */
#pragma once

#include "api/native/call.h"

#define SSE_NO_ID (-1)

typedef struct Sse {
        Call *call;
        Waiter entry;
        usec_t heartbeat_at;
        bool broken;
} Sse;

void sse_done(Sse *sse);
#define auto_sse auto_cleanup(sse_done)

bool sse_is_wanted(const Call *call);

/* 0 without the header. */
int sse_last_event_id(Call *call, int64_t *ret);

/* Takes one of the sandbox's streams, or fails. The ID must outlive the stream. */
int sse_reserve(Sse *sse, Call *call, const char *sandbox);

/* From here on, a failure can be told only as an event. */
void sse_begin(Sse *sse);

/* Consumes the data. */
void sse_send(Sse *sse, const char *event, int64_t id, json_t *data);

/* An event whose data is the prefix, the bytes in base64, and the suffix. */
void sse_send_bytes(Sse *sse, const char *event, int64_t id, const char *prefix, const void *bytes,
                    size_t size, const char *suffix);

/* Sends a comment if one is due. False once the client has gone, or its API key has expired or was revoked.
 */
bool sse_is_alive(Sse *sse);

/* Waits until the watcher is signalled and the client has read what it was sent. False if it is no longer
 * alive. */
bool sse_await_change(Sse *sse, Waiter *watcher);

/* Ends the stream with an "error" event if the result is an error. Returns 0. */
int sse_end(Sse *sse, int result);
