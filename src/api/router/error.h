/* error.h: a fault as the node's own APIs report it over HTTP. */
#pragma once

#include "api/router/call.h"

/* code, message, retryable and, if there are any, details. */
json_t *fault_to_json(const Fault *fault, const char *code);

/* Answers with the status and the headers of the caller's fault. Consumes the body. */
void call_reply_fault_with_body(Call *call, json_t *body);

/* The same with the usual body, whose schema is "Error". */
void call_reply_fault(Call *call);
