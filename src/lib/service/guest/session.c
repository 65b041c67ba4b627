/* session.c: the rows of sessions, from their creation to the last detach. */
#include "lib/service/guest/session.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/db/cache.h"
#include "lib/service/activity/admission.h"
#include "lib/service/guest/execution.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/idempotency.h"

#define TOKEN_LIFETIME "interval '5 minutes'"
#define UNSTARTED_MAX 1024 /* Each holds its request, of up to 330 KiB, in the database. */
#define LEASE "interval '45 seconds'"

#define OF_CALLER " sandbox_id IN (SELECT id FROM sandboxes WHERE id = $2 AND" SANDBOX_IN_SCOPE(3, 4) ") "

/* For what a crash may lose. */
#define WITHOUT_FLUSH " RETURNING set_config('synchronous_commit', 'off', true)"

#define UNPROVEN_SOCKETS_MAX 64 /* For one session. */

static const char *const kinds[] = {
        [SESSION_PROCESS] = "process", [SESSION_TERMINAL] = "terminal", [SESSION_FILE_WATCH] = "file_watch",
        [SESSION_PORT] = "port",       [SESSION_PROTOCOL] = "protocol",
};
static const char *const prefixes[] = {
        [SESSION_PROCESS] = "proc_", [SESSION_TERMINAL] = "term_",  [SESSION_FILE_WATCH] = "watch_",
        [SESSION_PORT] = "port_",    [SESSION_PROTOCOL] = "proto_",
};
static const char *const states[] = {
        [SESSION_PENDING] = "pending", [SESSION_ATTACHING] = "attaching", [SESSION_OPEN] = "open",
        [SESSION_CLOSED] = "closed",   [SESSION_REVOKED] = "revoked",     [SESSION_FAILED] = "failed",
};
static const NameTable kind_names = NAME_TABLE(kinds, .may_grow = false);
static const NameTable session_state_names = NAME_TABLE(states, .may_grow = false);

static const Column columns[] = {
        COLUMN(Session, id, "id"),
        COLUMN(Session, sandbox, "sandbox_id"),
        ENUM_COLUMN(Session, kind, "kind", kind_names),
        ENUM_COLUMN(Session, state, "state", session_state_names),
        COLUMN(Session, request, "request", NULLABLE),
        COLUMN(Session, target, "target", NULLABLE),
        COLUMN(Session, execution.instance, "instance_id", NULLABLE),
        COLUMN(Session, execution.activation, "activation_id", NULLABLE),
        COLUMN(Session, attach_count, "attach_count"),
        TIME_COLUMN(Session, created_at, "created_at"),
        TIME_COLUMN(Session, updated_at, "updated_at"),
        TIME_COLUMN(Session, expires_at, "expires_at"),
        TIME_COLUMN(Session, token_expires_at, "token_expires_at"),
        {},
};

int session_decode(const json_t *row, Session *session) {
        Session decoded = {};

        int r = row_decode(row, "sessions", columns, &decoded);
        if (r < 0)
                return r;

        decoded.row = json_incref((json_t *) row);
        session_done(session);
        *session = decoded;
        return 0;
}

void session_done(Session *session) {
        json_decref(session->row);
        sandbox_done(&session->running);
        *session = (Session) {};
}

static int session_fetch(Db *db, Session *session, const Query *query) {
        auto_json json_t *row = NULL;

        int r = db_row(db, &row, query);
        if (r <= 0)
                return r;

        r = session_decode(row, session);
        return r < 0 ? r : 1;
}

SessionKind session_kind_parse(const char *name) {
        return name_table_find(&kind_names, name);
}

const char *session_kind_name(SessionKind kind) {
        return kinds[kind];
}

const char *session_state_name(SessionState state) {
        return states[state];
}

const char *session_prefix(SessionKind kind) {
        return prefixes[kind];
}

size_t session_prefix_length(const char *text) {
        for (size_t i = SESSION_PROCESS; i < ELEMENTSOF(prefixes); i++)
                if (startswith(text, prefixes[i]))
                        return strlen(prefixes[i]);
        return 0;
}

typedef struct Token {
        char text[sizeof(ATTACH_TOKEN_PREFIX) + sizeof(Secret)];
        Digest hash;
} Token;

static Token token_new(void) {
        Secret secret = secret_new();
        Token token;

        text_set(token.text, ATTACH_TOKEN_PREFIX "%s", secret.text);
        token.hash = sha256_hex(token.text, strlen(token.text));
        return token;
}

int sessions_list(Caller *caller, const Uuid *sandbox, SessionKind kind, const PageRequest *request,
                  PageRows *ret) {
        int r = sandbox_require(caller, sandbox);
        if (r < 0)
                return r;

        return page_fetch(
                caller, request,
                SQL("SELECT id, sandbox_id, kind, state, NULL AS request, target, attach_count, created_at, "
                    " updated_at, expires_at, token_expires_at, instance_id, activation_id "
                    "FROM sessions WHERE sandbox_id = $1 AND kind = coalesce($2, kind) "
                    " AND ($3::uuid IS NULL OR id < $3) ORDER BY id DESC LIMIT $4",
                    sandbox->text, kinds[kind], request->after, request->limit + 1),
                ret);
}

int session_load(Caller *caller, const Uuid *sandbox, const Uuid *id, Session *session) {
        int r = session_fetch(caller->service->db, session,
                              SQL("SELECT * FROM sessions WHERE id = $1 AND" OF_CALLER, id->text,
                                  sandbox->text, CALLER_SCOPE(caller)));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such session") : MIN(r, 0);
}

int session_renew(Caller *caller, const Uuid *sandbox, const Uuid *id, Session *session) {
        Token token = token_new();

        /* A command that has started does not expire. */
        int r = session_fetch(
                caller->service->db, session,
                SQL("UPDATE sessions SET token_hash = $5, key_id = $6, token_expires_at = now() + " TOKEN_LIFETIME
                    " WHERE id = $1 AND" OF_CALLER "AND state <> 'revoked' "
                    " AND (expires_at > now() OR first_attached_at IS NOT NULL) RETURNING *",
                    id->text, sandbox->text, CALLER_SCOPE(caller), token.hash.text,
                    caller->principal.key.text));
        if (r > 0)
                text_set(session->token, "%s", token.text);
        if (r != 0)
                return MIN(r, 0);

        r = session_load(caller, sandbox, id, session);
        if (r < 0)
                return r;

        fault_set(&caller->fault, FAULT_CONFLICT, "the session was revoked or has expired; create another");
        fault_add_detail(&caller->fault, "reason", "session_ended");
        return FAULTED;
}

typedef struct Creation {
        Caller *caller;
        const Uuid *sandbox;
        SessionKind kind;
        const json_t *details;
        bool attaches;
        Uuid id;
        Session *session;
        Execution execution;
} Creation;

/* The transaction has locked the sandbox's row, so the count holds until the commit. */
static int require_room(Caller *caller, const Uuid *sandbox) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT count(*) FROM sessions WHERE sandbox_id = $1 AND state = 'pending'",
                           sandbox->text));
        if (r < 0 || field_int(row, "count") < UNSTARTED_MAX)
                return MIN(r, 0);
        return fail(&caller->fault, FAULT_RATE_LIMITED,
                    "the sandbox has %d sessions that nobody has attached to; use or revoke some",
                    UNSTARTED_MAX);
}

static bool has_process(SessionKind kind) {
        return IS_ONE_OF(kind, SESSION_PROCESS, SESSION_TERMINAL);
}

static Use use_of(SessionKind kind) {
        return has_process(kind) ? USE_COMMAND : USE_ACCESS;
}

static int admit_to_record(const Creation *creation) {
        if (creation->kind == SESSION_FILE_WATCH)
                return 0;
        return (has_process(creation->kind) ? activity_admit_command
                                            : activity_admit_change)(creation->caller, creation->sandbox);
}

/* A statement that stands alone holds no lock. It claims the idempotency key itself, and gives no row unless
 * the key is new, the sandbox runs, and there is so much room that concurrent creates cannot use it up. An
 * attached session takes the sandbox. */
static int insert_row(const Creation *creation, bool attaches, bool stands_alone, Sandbox *sandbox) {
        Caller *caller = creation->caller;
        Session *session = creation->session;
        const json_t *request = has_process(creation->kind) ? creation->details : NULL;
        Digest key = idempotency_stored_key(caller);
        Token token = token_new();

        int r = session_fetch(
                caller->service->db, session,
                SQL("INSERT INTO sessions (id, sandbox_id, kind, request, target, token_hash, token_expires_at, "
                    " state, attach_count, first_attached_at, attached_until, key_id, instance_id, activation_id) "
                    "SELECT $1::uuid, $2::uuid, $3, $4, $5, $6, now() + " TOKEN_LIFETIME ", "
                    " CASE WHEN $7 THEN 'attaching' ELSE 'pending' END, $7::integer, CASE WHEN $7 THEN now() END, "
                    " CASE WHEN $7 THEN now() + " LEASE " END, $8, $14::uuid, $15::uuid "
                    "WHERE CASE WHEN NOT $9 THEN true "
                    " WHEN EXISTS (SELECT FROM sandboxes WHERE id = $2 AND state = 'running') AND ($7 OR $10 > "
                    "  (SELECT count(*) FROM sessions WHERE sandbox_id = $2 AND state = 'pending')) "
                    " THEN claim_idempotency_key($11, $12, $13, $1) END RETURNING *",
                    creation->id.text, creation->sandbox->text, kinds[creation->kind], request,
                    request ? NULL : creation->details, token.hash.text, attaches, caller->principal.key.text,
                    stands_alone, UNSTARTED_MAX / 2, organization_of(caller), key.text, caller->request.text,
                    uuid_or_null(&creation->execution.instance),
                    uuid_or_null(&creation->execution.activation)));
        if (r <= 0)
                return r;

        text_set(session->token, "%s", token.text);
        session->is_attached = attaches;
        if (attaches) {
                session->running = *sandbox;
                *sandbox = (Sandbox) {};
        }
        return 1;
}

static int create_under_lock(void *userdata) {
        Creation *creation = userdata;
        Caller *caller = creation->caller;
        auto_sandbox Sandbox sandbox = {};

        int r = idempotency_claim(caller, &creation->id);
        if (r > 0)
                return session_renew(caller, creation->sandbox, &creation->id, creation->session);
        if (r >= 0)
                r = execution_require(caller, &creation->execution, creation->sandbox);
        if (r >= 0)
                r = sandbox_admit_guest_use(caller, creation->sandbox, use_of(creation->kind), &sandbox);
        if (r >= 0)
                r = admit_to_record(creation);

        bool attaches = r >= 0 && creation->attaches && sandbox_takes_calls(&sandbox);
        if (r >= 0 && !attaches)
                r = require_room(caller, creation->sandbox);
        return r < 0 ? r : insert_row(creation, attaches, false, &sandbox);
}

/* The usual create is one statement. A repeated request may succeed where a new one would not, so every
 * refusal is left to the transaction. */
static int create(Creation *creation) {
        Caller *caller = creation->caller;
        auto_sandbox Sandbox sandbox = {};

        int r = admit_to_record(creation);
        if (r >= 0)
                r = execution_require(caller, &creation->execution, creation->sandbox);
        if (r >= 0)
                r = sandbox_use_at_once(caller, creation->sandbox, use_of(creation->kind), &sandbox);
        if (r > 0)
                r = insert_row(creation, creation->attaches, true, &sandbox);
        if (r == 0 || r == FAULTED) {
                caller->fault = (Fault) {};
                r = db_transact(caller->service->db, create_under_lock, creation);
        }
        return MIN(r, 0);
}

int session_create(Caller *caller, const Uuid *sandbox, SessionKind kind, const json_t *details,
                   Session *session) {
        int r = create(&(Creation) { caller, sandbox, kind, details, false, uuid_new(), .session = session });

        if (r >= 0 && has_process(kind))
                activity_pass_over(caller);
        return r;
}

int session_create_attached(Caller *caller, const Uuid *sandbox, const json_t *command, Session *session) {
        auto_waiter Waiter watcher;
        waiter_join(&watcher, &caller->service->watchers, sandbox->text);

        int r = create(&(Creation) { caller, sandbox, SESSION_PROCESS, command,
                                     stream_has_room(caller, sandbox->text), uuid_new(),
                                     .session = session });
        if (watcher.signalled)
                sandbox_done(&session->running);
        return r;
}

int session_create_recoverable(Caller *caller, const Uuid *sandbox, const json_t *command,
                               const Execution *expected, Session *session) {
        int r = create(&(Creation) { caller, sandbox, SESSION_PROCESS, command, false, uuid_new(), session,
                                     *expected });

        if (r >= 0)
                activity_pass_over(caller);
        return r;
}

int session_revoke(Caller *caller, const Uuid *sandbox, const Uuid *id, Session *session) {
        int r = db_exec(caller->service->db,
                        SQL("UPDATE sessions SET state = 'revoked', request = NULL, attached_until = NULL, "
                            " updated_at = now() WHERE id = $1 AND" OF_CALLER "AND state <> 'revoked' "
                            "RETURNING pg_notify('sandbox_changed', sandbox_id::text)",
                            id->text, sandbox->text, CALLER_SCOPE(caller)));
        return r < 0 ? r : session_load(caller, sandbox, id, session);
}

int session_authenticate(Caller *caller, const Uuid *id, const char *token, Session *session) {
        if (!token)
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "send the attach token as \"Authorization: Bearer\"");
        if (!text_is_made_of(startswith(token, ATTACH_TOKEN_PREFIX), LOWER_HEX "ABCDEF", 64, 64))
                return fail(
                        &caller->fault, FAULT_INVALID,
                        "this route takes the session's attach token (dpt_ and 64 hex digits), not an API key");

        /* A token's five minutes are for starting the command. After that it lasts as long as the process. */
        Digest hash = sha256_hex(token, strlen(token));
        auto_json json_t *row = NULL;

        int r = db_cached_row(
                caller->service->db, &row,
                SQL("SELECT sessions.*, organization_id, token_expires_at > now() "
                    " OR (sessions.state IN ('attaching', 'open') AND (target IS NULL OR expires_at > now())) "
                    " OR (sessions.state = 'closed' "
                    "  AND sessions.updated_at > now() - interval '15 minutes') AS token_is_live, "
                    " owner_is_live(key_id, organization_id, 'session', sessions.created_at) AS key_is_live, "
                    " root_key(key_id) AS root_key_id, sandbox_id AS cache_subject, "
                    " CASE WHEN token_hash = $2 THEN session_cache_msec(sessions) END AS cache_msec "
                    "FROM sessions JOIN sandboxes ON sandboxes.id = sandbox_id WHERE sessions.id = $1",
                    id->text, hash.text));
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_NOT_FOUND, "there is no such session");

        r = session_decode(row, session);
        if (r < 0)
                return r;
        if (!secret_equal(hash.text, field_text(session->row, "token_hash")))
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "that is not this session's current attach token");
        if (session->state == SESSION_REVOKED)
                return fail(&caller->fault, FAULT_UNAUTHORIZED, "the session was revoked");
        if (!field_bool(session->row, "key_is_live"))
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "the key that obtained this token was revoked or has expired");
        if (!field_bool(session->row, "token_is_live"))
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "the attach token has expired; POST the session's :attach for another");

        text_set(caller->principal.token, "session/%s/%" PRId64, id->text,
                 field_int(session->row, "rotations"));
        principal_take_key(&caller->principal, session->row);
        return uuid_parse(field_text(session->row, "organization_id"), &caller->principal.organization);
}

int session_expect_token(Caller *caller, const Uuid *id, Waiter *entry) {
        WaitList *sockets = &caller->service->unproven_sockets;

        int r = db_exec(caller->service->db, SQL("SELECT FROM sessions WHERE id = $1", id->text));
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_NOT_FOUND, "there is no such session");
        if (!waiter_join_within(entry, sockets, id->text, UNPROVEN_SOCKETS_MAX))
                return fail(&caller->fault, FAULT_RATE_LIMITED, "too many sockets have shown no token yet");
        return 0;
}

int session_open(Caller *caller, const Uuid *id) {
        return db_exec(
                caller->service->db,
                SQL("UPDATE sessions SET state = 'open', attach_count = attach_count + 1, updated_at = now() "
                    "WHERE id = $1 AND state IN ('pending', 'open')",
                    id->text));
}

bool session_is_revoked(Caller *caller, const Uuid *id) {
        return caller->is_revoked ||
               db_exec(caller->service->db,
                       SQL("SELECT FROM sessions WHERE id = $1 AND state <> 'revoked'", id->text)) == 0;
}

int session_attach(Caller *caller, const Uuid *id, Session *session) {
        /* The agent forgets a process 15 minutes after it ends. A start that was sent longer ago than 10, and
         * never confirmed, is not sent again. */
        int r = session_fetch(
                caller->service->db, session,
                SQL("UPDATE sessions SET state = CASE WHEN state = 'pending' THEN 'attaching' ELSE state END, "
                    " request = CASE WHEN first_attached_at < now() - interval '10 minutes' THEN NULL "
                    "  ELSE request END, "
                    " first_attached_at = coalesce(first_attached_at, now()), attach_count = attach_count + 1, "
                    " attached_until = now() + " LEASE " WHERE id = $1 AND state <> 'revoked' RETURNING *",
                    id->text));
        return r == 0 ? fail(&caller->fault, FAULT_UNAUTHORIZED, "the session was revoked") : MIN(r, 0);
}

int session_keep_open(Caller *caller, const Uuid *id) {
        return db_exec(caller->service->db,
                       SQL("UPDATE sessions SET attached_until = now() + " LEASE ", state = 'open', "
                           " request = NULL, updated_at = now() "
                           "WHERE id = $1 AND state IN ('attaching', 'open')" WITHOUT_FLUSH,
                           id->text));
}

int session_detach(Caller *caller, const Uuid *id, SessionState outcome) {
        bool is_last = wait_list_count(&caller->service->attachments, id->text) <= 1;

        /* The sandbox's row is locked first, as in every other transaction. */
        return db_exec(
                caller->service->db,
                SQL("WITH touched AS (UPDATE sandboxes SET accessed_at = now(), commanded_at = now() "
                    " WHERE id = (SELECT sandbox_id FROM sessions WHERE id = $1) RETURNING id) "
                    "UPDATE sessions SET attached_until = CASE WHEN NOT $3 THEN attached_until END, "
                    " state = CASE WHEN state IN ('attaching', 'open') THEN coalesce($2, state) ELSE state END, "
                    " request = CASE WHEN $2 IS NULL THEN request END, "
                    " updated_at = CASE WHEN state IN ('attaching', 'open') THEN now() ELSE updated_at END "
                    "WHERE id = $1 AND sandbox_id = (TABLE touched)" WITHOUT_FLUSH,
                    id->text, states[outcome], is_last));
}
