/* http.h: the two pumps that read a flow as HTTP. Both leave the decisions to exchange.h. */
#pragma once

#include "gateway/tcp/flow.h"

/* HTTP/1 */

typedef struct Http1 Http1;

Http1 *http1_new(Flow *flow);
void http1_free(Http1 *http);

/* A Pump, whose userdata is an Http1. */
int http1_pump(Flow *flow, void *userdata);

/* HTTP/2 */

typedef struct Http2 Http2;

Http2 *http2_new(Flow *flow);
void http2_free(Http2 *http);

/* A Pump, whose userdata is an Http2. */
int http2_pump(Flow *flow, void *userdata);
