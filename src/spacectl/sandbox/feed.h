/* feed.h: sends standard input to a program, over its session's WebSocket and no faster than it reads. */
#pragma once

#include "spacectl/client/websocket.h"

typedef struct Feed {
        bool is_for_terminal; /* A terminal's input cannot be closed, so its end is sent as Ctrl-D. */
        bool has_ended;
        int64_t sent_seq, answered_seq;
} Feed;

/* What to wait for before feed_send(). It has no descriptor while nothing more may be sent. */
struct pollfd feed_awaited(const Feed *feed);

/* Sends what one read gives. */
int feed_send(Feed *feed, WebSocket *socket);

/* For a new connection: says again that the input has ended, if it has. */
int feed_resume(const Feed *feed, WebSocket *socket);

/* Whether the node has answered all that was sent. */
static inline bool feed_is_answered(const Feed *feed) {
        return feed->answered_seq >= feed->sent_seq;
}
