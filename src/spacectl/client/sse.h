/* sse.h: takes server-sent events out of a buffer that fills in pieces of any size. */
#pragma once

#include "lib/base/buffer.h"

typedef struct Event {
        /* Negative if the event has none. */
        int64_t id;
        json_t *data;
} Event;

void event_done(Event *event);

/* Returns 1 and consumes an event, 0 if none is complete yet, or -EBADMSG. Half an event stays in the
 * buffer, so a stream that breaks loses no ID's data. Does not report. */
int sse_next(Buffer *buffer, Event *ret);
