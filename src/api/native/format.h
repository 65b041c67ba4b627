/* format.h: the native API, as the router sees it. */
#pragma once

#include "api/router/wire_format.h"

extern const WireFormat native_format;

/* Runs a tenant's route that answers in JSON, for a call that is authenticated and has the path's parameters.
 * Consumes the body. */
int native_invoke(Call *call, const char *operation_id, json_t *body, json_t **ret_reply);
