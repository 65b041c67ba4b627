/* fixture.h: the servers at which the self-test aims: a resolver, and web and UDP servers that echo. They
 * live in a network namespace that only the node can reach, and that has no way out. */
#pragma once

#include "lib/node/node.h"

/* These addresses are from a range that is reserved for documentation. */
#define FIXTURE_NETWORK "203.0.113.248/29"
#define FIXTURE_ALLOWED "203.0.113.250"
#define FIXTURE_FORBIDDEN "203.0.113.251"
#define FIXTURE_DOMAIN "selftest.test"
#define FIXTURE_UDP_PORT "7777"

/* A name that begins with "forbidden" resolves to the second address, "metadata" to that of a cloud's
 * metadata service, and any other to the first. Whatever reaches the second is noted as "forbidden". */
typedef struct Fixture {
        pid_t pid;
        int heard; /* A file with all that the servers were sent. */
        Buffer ca; /* PEM. */
} Fixture;

int fixture_start(Fixture *fixture, Fault *fault);
void fixture_done(Fixture *fixture);
