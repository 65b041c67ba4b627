/* http1.h: carries HTTP/1, one request at a time. The server gets none of the guest's own framing: each
 * request is parsed strictly and written anew, so the two cannot disagree on where the next begins. */
#pragma once

#include "gateway/tcp/flow.h"

typedef struct Http1 Http1;

Http1 *http1_new(Flow *flow);
void http1_free(Http1 *http);

/* A Pump, whose userdata is an Http1. */
int http1_pump(Flow *flow, void *userdata);
