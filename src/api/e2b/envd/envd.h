/* envd.h: space-api stands in for envd, the agent that E2B runs in each guest. This finds the sandbox and the
 * user that such a request is for. */
#pragma once

#include "api/e2b/call.h"

/* By the routing headers or the host name, or else by the token or the signature itself. */
int envd_authenticate(Call *call);

/* The agent's arguments for a call on a path. As in envd, it may touch anything, and what it makes is the
 * user's. Consumes the rest. */
json_t *envd_file_arguments(const Call *call, const char *path, json_t *rest);

/* NULL for the sandbox's default. */
json_t *envd_user(const Call *call);

/* Answers, if the handler has not, and ends a stream. */
void envd_finish(Call *call, int result);
