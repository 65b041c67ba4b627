/* routes.h: the one table behind dispatch, permissions, body checks and the OpenAPI documents. */
#pragma once

#include "api/native/call.h"

#define FILE_BODY_MAX (24 * MIB) /* 16 MiB in base64, and room for a client that escapes its slashes. */
#define PROXY_SUFFIX "/proxy"

/* Ends with an empty entry. */
extern const Route routes[];

void native_dispatch(HttpRequest *request, const Listener *listener);

/* Runs a tenant's route that answers in JSON, for a call that is authenticated and has the path's parameters.
 * Consumes the body. */
int native_invoke(Call *call, const char *operation_id, json_t *body, json_t **ret_reply);
