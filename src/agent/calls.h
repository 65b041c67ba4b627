/* calls.h: the calls of the agent protocol. */
#pragma once

#include "agent/server.h"

void call_dispatch(Connection *connection, json_t *request);

/* A handler returns the reply, or NULL after it has made the connection a stream. */
json_t *call_activate(Connection *connection, json_t *request);
json_t *call_freeze(Connection *connection, json_t *request);
json_t *call_attach(Connection *connection, json_t *request);

json_t *call_error(const char *error, const char *format, ...) printf_like(2, 3);
json_t *call_install(Connection *connection, json_t *request);
