/* attempt.h: something that a guest might try on the network, judged without any traffic.
 *
 * A gateway meets an attempt in stages: the lookup of its name, the connection, and the request. This puts
 * the same questions to the same rules, in that order. It cannot know what only the node's network tells:
 * where a name leads, and which addresses are the node's own. */
#pragma once

#include "lib/base/fault.h"
#include "lib/netpolicy/rules.h"

typedef enum Protocol {
        PROTOCOL_DNS,
        PROTOCOL_RAW, /* TCP that the gateway cannot read as HTTP, or UDP. */
        PROTOCOL_HTTP,
        PROTOCOL_HTTPS,
} Protocol;

typedef struct Attempt {
        Protocol protocol;
        Target target;
        /* Without a method, only the connection is judged. The strings are borrowed. */
        const char *method, *path;
        bool has_body;
} Attempt;

/* Takes a URL with the scheme http, https, ws, wss or tcp, and borrows from it. The method is GET. */
int attempt_from_url(const char *url, Attempt *ret, Fault *fault);

typedef struct Ruling {
        const char *stage; /* Where the attempt was denied, or else its last: "lookup", "connection" or
                              "request". */
        Verdict verdict;
        bool is_intercepted;
} Ruling;

Ruling attempt_judge(const Rules *rules, const Attempt *attempt);

/* True if the attempt's address is unknown, and a rule for addresses could change the ruling. */
bool attempt_depends_on_address(const Rules *rules, const Attempt *attempt);
