/* session.h: a session is a command's record on the node, and the token that lets a client follow it.
 *
 * pending -> attaching -> open -> closed, or revoked or failed. Only a session that still has its request can
 * start a process, and the agent starts one process for an ID however often it is asked. */
#pragma once

#include "api/service.h"

/* Returns the row, with a new attach token in "token". A replay returns the first request's session. */
int session_create(Caller *caller, const Uuid *sandbox, const json_t *request, json_t **row);

int session_load(Caller *caller, const Uuid *sandbox, const Uuid *id, json_t **row);

/* Replaces the attach token. */
int session_renew(Caller *caller, const Uuid *sandbox, const Uuid *id, json_t **row);

int session_revoke(Caller *caller, const Uuid *sandbox, const Uuid *id, json_t **row);

/* Finds a session by its attach token, and makes the caller its organization. */
int session_authenticate(Caller *caller, const Uuid *id, const char *token, json_t **row);

/* Durably notes that a stream attaches. The row's request, if it still has one, may then be started. */
int session_attach(Caller *caller, const Uuid *id, json_t **row);

/* Renews the lease that keeps the sandbox from idling, and with a state, also moves on to it. */
int session_keep(Caller *caller, const Uuid *id, const char *state);

/* Restarts the idle clocks and ends the lease, unless another stream has the session. state may be NULL. */
int session_detach(Caller *caller, const Uuid *id, const char *state);
