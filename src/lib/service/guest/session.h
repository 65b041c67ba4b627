/* session.h: a session is the node's record of a command, a watch or a port, and the token that lets a client
 * reach it.
 *
 * pending -> attaching -> open -> closed, or revoked or failed. Only a session that still has its request can
 * start a process, and the agent starts one process for an ID however often it is asked.
 *
 * The token ends with the key that obtained it. The session does not: another key can renew it. */
#pragma once

#include "lib/service/service.h"

#define ATTACH_TOKEN_PREFIX "dpt_"

/* Of its ID: "proc_" for a process, and so on. */
const char *session_prefix(const char *kind);
/* The length of such a prefix at the start of the text, or 0. */
size_t session_prefix_length(const char *text);

/* Returns the row, with a new attach token in "token". A replay returns the first request's session.
 * The details are the command to start, or the port or the path of a kind that has no process. */
int session_create(Caller *caller, const Uuid *sandbox, const char *kind, const json_t *details,
                   json_t **row);

/* The same for a command that the caller follows next, without parking in between. If the sandbox runs, one
 * commit notes the attach too: the row then has "is_attached" and, while that is current, the sandbox's row
 * in "sandbox". */
int session_create_attached(Caller *caller, const Uuid *sandbox, const json_t *command, json_t **row);

int session_load(Caller *caller, const Uuid *sandbox, const Uuid *id, json_t **row);

/* Replaces the attach token. */
int session_renew(Caller *caller, const Uuid *sandbox, const Uuid *id, json_t **row);

int session_revoke(Caller *caller, const Uuid *sandbox, const Uuid *id, json_t **row);

/* Finds a session by its attach token, and makes the caller its organization. */
int session_authenticate(Caller *caller, const Uuid *id, const char *token, json_t **row);

/* For a kind that has no process: notes its use, after which its token lasts as long as it does. */
int session_open(Caller *caller, const Uuid *id);
/* False too if the database does not say. */
bool session_is_revoked(Caller *caller, const Uuid *id);

/* Durably notes that a stream attaches. The row's request, if it still has one, may then be started. */
int session_attach(Caller *caller, const Uuid *id, json_t **row);

/* Renews the lease that keeps the sandbox from idling, and with a state, also moves on to it. */
int session_keep(Caller *caller, const Uuid *id, const char *state);

/* Restarts the idle clocks and ends the lease, unless another stream has the session. state may be NULL. */
int session_detach(Caller *caller, const Uuid *id, const char *state);
