/* session.h: a session is the node's record of a command, a file watch or a port, with the attach token that
 * lets a client reach it.
 *
 * It goes from pending through attaching and open to closed, or ends as revoked or failed. Only a session
 * that still has its request can start a process, and the agent starts one process for an ID however often it
 * is asked.
 *
 * The token ends with the key that obtained it. The session does not: another key can renew it. */
#pragma once

#include "lib/model/sandbox.h"
#include "lib/service/page.h"

#define ATTACH_TOKEN_PREFIX "dpt_"

typedef enum SessionKind {
        SESSION_PROCESS = 1,
        SESSION_TERMINAL,
        SESSION_FILE_WATCH,
        SESSION_PORT,
        SESSION_PROTOCOL, /* A port whose protocol the proxy knows, such as a browser's debugger. */
} SessionKind;

typedef enum SessionState {
        SESSION_UNCHANGED, /* As an argument: leave the state as it is. */
        SESSION_PENDING,
        SESSION_ATTACHING,
        SESSION_OPEN,
        SESSION_CLOSED,
        SESSION_REVOKED,
        SESSION_FAILED,
} SessionState;

/* Documents are borrowed from the row. */
typedef struct Session {
        json_t *row;

        Uuid id, sandbox;
        SessionKind kind;
        SessionState state;
        json_t *request;     /* The command, until it is known to have started. */
        json_t *target;      /* The port or the path of a kind that has no process. */
        Execution execution; /* Empty, or the only one in which the command may be started or reached. */
        int64_t attach_count;
        usec_t created_at, updated_at, expires_at, token_expires_at;

        char token[sizeof(ATTACH_TOKEN_PREFIX) + sizeof(Secret)]; /* Only when it has just been issued. */

        /* From session_create_attached(), to save the stream that follows two round trips. */
        bool is_attached;
        Sandbox running; /* Empty unless it is known to be current. */
} Session;

/* As their namesakes in lib/model/sandbox.h. */
int session_decode(const json_t *row, Session *session);
void session_done(Session *session);
#define auto_session auto_cleanup(session_done)

/* The first returns 0 for an unknown name. */
SessionKind session_kind_parse(const char *name);
const char *session_kind_name(SessionKind kind);
const char *session_state_name(SessionState state);

/* Of a session's ID, as clients and the agent know it: "proc_" for a process, and so on. */
const char *session_prefix(SessionKind kind);
/* The length of such a prefix at the start of the text, or 0. */
size_t session_prefix_length(const char *text);

/* The details are the command to start, or the target. A repeated request gets the first one's session,
 * renewed. */
int session_create(Caller *caller, const Uuid *sandbox, SessionKind kind, const json_t *details,
                   Session *session);

/* The same for a command whose stream the caller opens next, without parking in between. If the sandbox runs,
 * the same commit notes the attach. */
int session_create_attached(Caller *caller, const Uuid *sandbox, const json_t *command, Session *session);

/* The same for a command that belongs to the expected execution, which must be the sandbox's. */
int session_create_recoverable(Caller *caller, const Uuid *sandbox, const json_t *command,
                               const Execution *expected, Session *session);

/* The newest first, without their requests. The kind may be 0 for all. */
int sessions_list(Caller *caller, const Uuid *sandbox, SessionKind kind, const PageRequest *request,
                  PageRows *ret);

int session_load(Caller *caller, const Uuid *sandbox, const Uuid *id, Session *session);
/* Replaces the attach token. */
int session_renew(Caller *caller, const Uuid *sandbox, const Uuid *id, Session *session);
int session_revoke(Caller *caller, const Uuid *sandbox, const Uuid *id, Session *session);

/* Finds a session by its attach token, and makes the caller that token's holder. */
int session_authenticate(Caller *caller, const Uuid *id, const char *token, Session *session);

/* For a WebSocket that will show its token only in its first frame: fails unless the session exists and has
 * few such sockets, and counts this one until the entry leaves. The ID must outlive the entry. */
int session_expect_token(Caller *caller, const Uuid *id, Waiter *entry);

/* For a kind that has no process: notes its use, after which its token lasts as long as it does. */
int session_open(Caller *caller, const Uuid *id);
/* False too if the database does not answer. */
bool session_is_revoked(Caller *caller, const Uuid *id);

/* Durably notes that a stream attaches. The session's request, if it still has one, may then be started. */
int session_attach(Caller *caller, const Uuid *id, Session *session);

/* For an attached stream: makes the session open, and renews the lease that keeps its sandbox from idling. */
int session_keep_open(Caller *caller, const Uuid *id);

/* Restarts the idle clocks and, unless another stream has the session, ends the lease. */
int session_detach(Caller *caller, const Uuid *id, SessionState outcome);
