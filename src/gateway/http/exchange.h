/* exchange.h: an exchange is one request and its response, in any version of HTTP. It decides whether the
 * request may go, which credentials go with it, and whether the response is masked. */
#pragma once

#include "gateway/http/head.h"
#include "gateway/http/refusal.h"
#include "lib/egress/gateway.h"

typedef enum ExchangeState {
        EXCHANGE_NEW,
        EXCHANGE_WAITING, /* It waits for a rate limit's answer, which schedules the flow. */
        EXCHANGE_CLEARED,
        EXCHANGE_REFUSED,
} ExchangeState;

/* A credential that goes with a request, and the rule that sends it. */
typedef struct Use {
        const Credential *credential;
        const char *rule_id;
} Use;

struct Exchange {
        ExchangeState state;
        Flow *flow;
        LIST_ENTRY(Exchange) flow_link;
        Request request; /* It lasts as long as the exchange, since a new configuration judges it again. */
        char *request_texts; /* Its method and its path. NULL unless the exchange is on its flow's list. */
        const Head *head;    /* Borrowed until the request is sent or refused. */

        Config *config;
        const Bindings *transform; /* NULL if none applies. */
        const Binding *bindings[HEADERS_MAX];
        Use uses[BINDINGS_MAX];
        size_t n_bindings, n_uses;
        Mask mask; /* It is active only if this host gets credentials. */
        Refusal refusal;

        LIST_ENTRY(Exchange) link;
        int64_t ticket; /* The number of the question to space-egress, or 0 before that is asked. */
        usec_t deadline;
};

/* Judges a request, whose is_encrypted it fills in. other_authority is a second place where the request named
 * its host, or NULL. */
void exchange_begin(Exchange *exchange, Flow *flow, const Head *head, Request request, const char *authority,
                    const char *other_authority);
void exchange_done(Exchange *exchange);

/* Call this just before the request is sent. One that was cleared under an older configuration is decided
 * again. */
ExchangeState exchange_state(Exchange *exchange);

/* Judges the requests that the flow has sent and that have not ended, such as an upload or a WebSocket.
 * Returns the first denial, if there is one. */
Verdict exchanges_review(const Flow *flow);

/* Records the use of its credentials. */
void exchange_note_sent(Exchange *exchange);

/* Refuses a request or a response that cannot be passed on. */
void exchange_refuse(Exchange *exchange, Flow *flow, unsigned status, const char *rule, const char *reason);

/* control.c calls these for an exchange that waits. A NULL answer means that none came in time. */
json_t *exchange_ask(Exchange *exchange, int64_t ticket);
void exchange_answer(Exchange *exchange, const json_t *answer);

static inline bool exchange_masks(const Exchange *exchange) {
        return exchange->mask.needles;
}

/* The first says whether to leave out one of the guest's fields. The second returns the fields to add, by
 * index, and then an empty one. */
bool exchange_drops(const Exchange *exchange, const char *name);
Field exchange_addition(const Exchange *exchange, size_t index);

/* Masks a response's fields. Refuses, and returns false, if its body could hide a secret. */
bool exchange_screen_response(Exchange *exchange, Head *head, bool has_body);
void exchange_mask_fields(const Exchange *exchange, Head *head);
