/* refusal.h: an answer that the gateway gives in a server's place. */
#pragma once

#include "gateway/audit.h"
#include "gateway/tcp/flow.h"

#define RULE_HEADER "x-space-egress-rule"

typedef struct Refusal {
        unsigned status; /* 0 while there is none. */
        int64_t retry_after;
        char rule[RULE_TEXT_SIZE], reason[512];
} Refusal;

/* Fills in the refusal, logs it, and returns -EACCES. The record must have its target and its rule, and its
 * kind defaults to the flow's. */
int refuse(Flow *flow, Refusal *refusal, unsigned status, Record record, const char *format, ...)
        printf_like(5, 6);

int refusal_format_body(const Refusal *refusal, Buffer *out);

/* Sends it as an HTTP/1.1 response that closes the connection. */
int refusal_send(const Refusal *refusal, Stream *guest);
