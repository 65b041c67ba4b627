/* call.h: one request as its handler sees it: authenticated, authorized, and with its path and body checked.
 */
#pragma once

#include "api/router/match.h"
#include "api/router/request.h"
#include "api/router/trace.h"
#include "lib/service/activity/activity.h"
#include "lib/service/guest/session.h"

typedef struct PortAddress PortAddress;

struct Call {
        Caller caller;
        HttpRequest *http;
        const Listener *listener;
        const Route *route;
        const PortAddress *address; /* NULL if the request's host and headers name no sandbox. */
        Trace trace;
        ActivityRequest activity; /* The caller points to it. */

        /* The parameters of the path. */
        Uuid sandbox;
        Uuid id; /* The other ID, such as an operation's. */
        char name[PATH_PARAMETER_SIZE], second_name[PATH_PARAMETER_SIZE];

        json_t *body;    /* If the route has a request schema. */
        Buffer input;    /* What has arrived of a Connect stream's envelopes. */
        Session session; /* On the data plane, the session that the token is for. Until then it has no row. */
};
