/* cors.h: lets a page of any origin call the E2B API, as the JavaScript SDK does in a browser. That gives a
 * page nothing that it did not have: these routes take no cookie, so it must bring a key or a token. */
#pragma once

#include "api/router/wire_format.h"
#include "lib/http/server.h"

/* Answers, and returns true, if the request is a browser's preflight for a route of that format. */
bool cors_answer_preflight(const WireFormat *format, HttpRequest *http);

/* Lets the page read the answer that will follow. */
void cors_allow(HttpRequest *http);
