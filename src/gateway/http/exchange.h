/* exchange.h: what is decided about one request, in any version of HTTP: whether it may go, which credentials
 * go with it, and whether its response is masked. */
#pragma once

#include "gateway/http/head.h"
#include "gateway/http/refusal.h"
#include "lib/egress/gateway.h"

typedef enum ExchangeState {
        EXCHANGE_NEW,
        EXCHANGE_WAITING, /* For a rate limit's answer. The flow is scheduled when that comes. */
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
        const char *method, *path; /* Borrowed, like the head, until the request is sent or refused. */
        const Head *head;

        Config *config;
        const Bindings *transform; /* NULL if none applies. */
        const Binding *bindings[HEADERS_MAX];
        Use uses[BINDINGS_MAX];
        size_t n_bindings, n_uses;
        Mask mask; /* Has needles only if this host gets credentials. */
        Refusal refusal;

        LIST_ENTRY(Exchange) link;
        int64_t ticket; /* 0 until it has been asked for. */
        usec_t deadline;
};

/* The path is in origin form. The other authority, which may be NULL, is a second place where the request
 * named its host. */
void exchange_begin(Exchange *exchange, Flow *flow, const Head *head, const char *method, const char *path,
                    const char *authority, const char *other_authority);
void exchange_done(Exchange *exchange);

/* To be asked just before the request is sent. What was cleared under an older config is decided again. */
ExchangeState exchange_state(Exchange *exchange);

/* Records the use of its credentials. */
void exchange_note_sent(Exchange *exchange);

/* For a request or a response that cannot be passed on. */
void exchange_refuse(Exchange *exchange, Flow *flow, unsigned status, const char *rule, const char *reason);

/* The link's side of the wait. A NULL answer means that none came. */
json_t *exchange_ask(Exchange *exchange, int64_t ticket);
void exchange_answer(Exchange *exchange, const json_t *answer);

static inline bool exchange_masks(const Exchange *exchange) {
        return exchange->mask.needles;
}

/* Whether one of the guest's fields is left out; and the ones to add, by number, until one is empty. */
bool exchange_drops(const Exchange *exchange, const char *name);
Field exchange_addition(const Exchange *exchange, size_t index);

/* Masks a response's fields. Refuses, and returns false, if its body could hide a secret. */
bool exchange_screen_response(Exchange *exchange, Head *head, bool has_body);
void exchange_mask_fields(const Exchange *exchange, Head *head);
