/* message.h: JSON-RPC messages, and what each revision of the protocol demands of them. It does no I/O.
 *
 * The specification calls the revisions that begin with "initialize" legacy. In a modern one, each request
 * names its revision, and repeats that, its method and its tool in HTTP headers. */
#pragma once

#include "lib/base/json.h"

#define BATCH_MAX 16

typedef enum RpcErrorCode {
        RPC_PARSE_ERROR = -32700,
        RPC_INVALID_REQUEST = -32600,
        RPC_METHOD_NOT_FOUND = -32601,
        RPC_INVALID_PARAMS = -32602,
        RPC_INTERNAL_ERROR = -32603,
        RPC_HEADER_MISMATCH = -32020,
        RPC_UNSUPPORTED_VERSION = -32022,
} RpcErrorCode;

/* These give an outcome, which is the members of a response beside its version and its ID. */
json_t *rpc_failure(RpcErrorCode code, const char *message);
json_t *rpc_success(json_t *result); /* Consumes the result. */

/* Consumes the outcome. The ID may be NULL. */
json_t *rpc_response(const json_t *id, json_t *outcome);

/* NULL for a notification, and for an ID of a type that is not allowed. */
json_t *message_id(const json_t *message);

/* Whether the message is neither a notification nor a response. */
bool message_wants_response(const json_t *message);

/* The request's Mcp-Protocol-Version, Mcp-Method and Mcp-Name. Each may be NULL. */
typedef struct McpHeaders {
        const char *version, *method, *name;
} McpHeaders;

bool message_is_modern(const json_t *message, const McpHeaders *headers);

/* Both return NULL, or the failure that refuses it. The first does not look into the batch's messages. */
json_t *batch_check(const json_t *batch, const McpHeaders *headers);
json_t *message_check(const json_t *message, const McpHeaders *headers);

/* The server's name and version. */
json_t *describe_server(void);

/* All the revisions that are served, the newest first. */
json_t *revisions_list(void);

/* The answer to an "initialize" that asks for that one, which may be NULL. */
const char *revision_negotiate(const char *wanted);
