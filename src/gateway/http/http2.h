/* http2.h: carries HTTP/2. Each of the guest's streams is checked by itself, and gets one to the server. */
#pragma once

#include "gateway/tcp/flow.h"

typedef struct Http2 Http2;

Http2 *http2_new(Flow *flow);
void http2_free(Http2 *http);

/* A Pump, whose userdata is an Http2. */
int http2_pump(Flow *flow, void *userdata);
