/* exchange.h: one POST with its messages, and when and how they are answered.
 *
 * Clients give up on a call after 60 s. So the tools have a deadline well before that, and a timer answers
 * for a tool that is held up past it, as by a slow wake. A client that asks for progress gets a stream of it
 * instead, and a later deadline. */
#pragma once

#include "api/mcp/message.h"
#include "api/router/call.h"

#define CALL_TIME (45 * SEC)
#define CALL_TIME_WITH_PROGRESS (10 * MINUTE)

typedef struct Exchange Exchange;

typedef struct Message {
        Exchange *exchange;
        json_t *json;        /* Borrowed from the body. */
        Digest name;         /* By which a notification can cancel it. */
        Waiter cancellation; /* Signalled when one has. */
        json_t *outcome;     /* As message.h makes them. NULL until it is known, or if none is due. */
} Message;

struct Exchange {
        Call *call;
        bool is_batch, is_modern;
        Message messages[BATCH_MAX];
        size_t count, tools_called;

        usec_t deadline;
        json_t *progress_token; /* Borrowed from the body. */
        sd_event_source *timer;
        bool is_streaming;
        bool is_overdue; /* The timer has answered. */
};

/* The body is one message or a batch that has been checked, and must outlive the exchange. */
int exchange_begin(Exchange *exchange, Call *call, json_t *body, bool is_modern);
void exchange_done(Exchange *exchange);

/* Cancels the request with that ID, if the same key sent it in the same session. */
void exchange_cancel(const Exchange *exchange, const json_t *id);

/* Whether nobody wants the message's outcome any more. Its task is woken when that changes. */
bool message_is_cancelled(void *userdata);

/* The outcome of a tool's call. The first consumes the result. */
json_t *tool_success(json_t *result);
json_t *tool_failure(const Fault *fault);

/* The outcome of a call for which no time is left. */
json_t *tool_overdue(void);

/* Sends the outcomes. The status is for a reply that has not begun. */
int exchange_answer(Exchange *exchange, unsigned status);
