/* secrets.h: the methods of space-egress that use the sealing key. The table in main.c says who may call
 * each, which is what keeps one daemon from opening the secrets of another. */
#pragma once

#include "egress/egress.h"

#define EGRESS_HANDLER(name) int name(void *egress, const json_t *parameters, IpcReply *reply, Fault *fault)

/* Replies with public_key. */
EGRESS_HANDLER(method_get_sealing_key);

/* Each replies with key, which is derived from the sealing key, in hex. */
EGRESS_HANDLER(method_get_token_key);
EGRESS_HANDLER(method_get_cache_salt);

/* Takes organization, credential and two values in sealed, and replies with equal. */
EGRESS_HANDLER(method_compare_secrets);

/* Each takes owner and sealed, and replies with text. */
EGRESS_HANDLER(method_open_shown);
EGRESS_HANDLER(method_open_webhook);
EGRESS_HANDLER(method_open_proxy);
EGRESS_HANDLER(method_open_login);
EGRESS_HANDLER(method_open_store);
