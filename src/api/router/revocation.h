/* revocation.h: ends the open requests of a key or a token that has been revoked, rotated or has expired, and
 * those of an organization that has been suspended.
 *
 * Twice a second, while requests are open, one query asks which of their credentials have ended. That covers
 * every cause and every node of a rack, and no notification can be missed. A request is first told, through
 * its caller's is_revoked, so that a stream can say why it ends. If it is still there at the next round, its
 * connection is cut. */
#pragma once

#include "lib/http/server.h"
#include "lib/service/service.h"

typedef struct RevocationWatch {
        LIST_ENTRY(RevocationWatch) link;
        Caller *caller;
        HttpRequest *http;
        Task *task;
} RevocationWatch;

int revocation_start(Service *service);

/* Called from the request's task, before the caller is authenticated. */
void revocation_watch(RevocationWatch *watch, Caller *caller, HttpRequest *http);
void revocation_unwatch(RevocationWatch *watch);

/* Watches the request until the enclosing block ends. */
#define WATCH_FOR_REVOCATION(caller, http)                                                                   \
        auto_cleanup(revocation_unwatch) RevocationWatch revocation;                                         \
        revocation_watch(&revocation, (caller), (http))
