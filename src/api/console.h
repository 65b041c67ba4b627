/* console.h: the web console's files. It is a client of the public API like any other. */
#pragma once

#include "lib/http/server.h"

/* False, with nothing answered, if the request is for none of them. */
bool console_serve(HttpRequest *http);
