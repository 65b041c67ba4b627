/* ports.c: opens and closes ports, and looks up what a request to one may do. */
#include "lib/service/guest/ports.h"

#include "lib/agent/protocol.h"
#include "lib/model/api_key.h"
#include "lib/service/access/action.h"
#include "lib/service/access/tokens.h"
#include "lib/service/activity/admission.h"
#include "lib/service/idempotency.h"
#include "lib/service/sandbox/within_bounds.h"

/* tokens_issue() wants the sandbox as "id". */
#define SELECT_EXPOSURES "SELECT *, sandbox_id AS id FROM port_exposures WHERE sandbox_id = $1 "

int port_check(Caller *caller, int64_t port) {
        if (port < 1 || port > UINT16_MAX || port == AGENT_PORT || port == ENVD_PORT)
                return fail_field(&caller->fault, FAULT_INVALID, "port",
                                  "port must be from 1 to 65535, and neither %d nor %d", AGENT_PORT,
                                  ENVD_PORT);
        return 0;
}

static int add_tokens(Caller *caller, const json_t *rows) {
        auto_json json_t *private = json_array();

        for_each_item(row, rows)
                if (field_is(row, "desired_state", "open") && field_is(row, "visibility", "private") &&
                    json_array_append(private, row) < 0)
                        return -ENOMEM;
        return tokens_issue(caller, TOKEN_PORT, private);
}

int ports_list(Caller *caller, const Uuid *sandbox, json_t **rows) {
        int r = sandbox_require(caller, sandbox);

        if (r >= 0)
                r = db_rows(caller->service->db, rows, SQL(SELECT_EXPOSURES "ORDER BY port", sandbox->text));
        return r < 0 ? r : add_tokens(caller, *rows);
}

typedef struct Transaction {
        Caller *caller;
        Uuid sandbox;
        PortChange change;
        json_t **rows;
} Transaction;

static int write_exposure(void *userdata) {
        Transaction *transaction = userdata;
        const PortChange *change = &transaction->change;
        const Uuid *sandbox = &transaction->sandbox;
        Caller *caller = transaction->caller;
        Db *db = caller->service->db;

        int is_replay = idempotency_claim(caller, &transaction->sandbox);
        int r = is_replay < 0 ? is_replay : sandbox_require(caller, sandbox);
        if (r >= 0 && !is_replay && change->is_public)
                r = sandbox_check_public_port(caller, sandbox);
        if (r >= 0 && !is_replay && change->opens)
                r = activity_admit_change(caller, sandbox);
        if (r >= 0 && !is_replay)
                r = db_exec(
                        db,
                        SQL("WITH ended AS (DELETE FROM tokens WHERE sandbox_id = $1 AND port = $2 AND $3 = 'closed') "
                            "INSERT INTO port_exposures AS had "
                            " (sandbox_id, port, desired_state, visibility, keep_host, closed_at) "
                            "VALUES ($1, $2, $3, $4, $5, CASE $3 WHEN 'closed' THEN clock_timestamp() END) "
                            "ON CONFLICT (sandbox_id, port) DO UPDATE "
                            " SET desired_state = $3, visibility = $4, keep_host = $5, "
                            "  closed_at = coalesce(excluded.closed_at, had.closed_at), updated_at = now() "
                            "RETURNING pg_notify('sandbox_changed', sandbox_id::text)",
                            sandbox->text, change->port, change->opens ? "open" : "closed",
                            change->is_public ? "public" : "private", change->keeps_host));
        return r < 0 ? r
                     : db_rows(db, transaction->rows,
                               SQL(SELECT_EXPOSURES "AND port = $2", sandbox->text, change->port));
}

int port_change(Caller *caller, const Uuid *sandbox, PortChange change, json_t **row) {
        auto_json json_t *rows = NULL;

        /* A public port lets everyone in, and stays so after the key is gone. */
        int r = port_check(caller, change.port);
        if (r >= 0 && change.is_public)
                r = authorize(&caller->principal, ACTION_PUBLISH_PORT, &caller->fault);
        if (r >= 0)
                r = db_transact(caller->service->db, write_exposure,
                                &(Transaction) { caller, *sandbox, change, &rows });
        if (r >= 0)
                r = add_tokens(caller, rows);
        if (r >= 0)
                *row = json_incref(json_array_get(rows, 0));
        return r;
}

void port_access_done(PortAccess *access) {
        json_decref(access->row);
        *access = (PortAccess) {};
}

/* An E2B sandbox's ports are all open until one is opened or closed by name. */
static Exposure exposure_of(const json_t *row, int port) {
        if (field(row, "desired_state")) {
                if (!field_is(row, "desired_state", "open"))
                        return PORT_CLOSED;
                return field_is(row, "visibility", "public") ? PORT_PUBLIC : PORT_PRIVATE;
        }
        if (name_table_find(&sandbox_kind_names, field_text(row, "api")) != SANDBOX_E2B)
                return PORT_CLOSED;
        if (json_is_false(field(field(row, "e2b_network"), "allowPublicTraffic")))
                return PORT_PRIVATE;
        return port == INTERPRETER_PORT ? PORT_PUBLIC_FOR_CONTEXTS : PORT_PUBLIC;
}

/* Every token is a secret, with or without a short prefix. This leaves out API keys, and most of the tokens
 * that a guest's own application takes. */
static bool may_be_token(const char *text) {
        size_t length = text ? strlen(text) : 0, digits = sizeof(Secret) - 1;

        return length >= digits && length <= digits + strlen(TOKEN_PREFIX) && !startswith(text, KEY_PREFIX);
}

/* An access token opens every port. Any other token must be younger than the port's last closing, and the
 * token of one port does not open the interpreter, which runs code. A row is not cached for a token that is
 * wrong, or a stranger could fill the cache. */
int port_access_load(Service *service, const Uuid *sandbox, int port, const PortCredentials *credentials,
                     PortAccess *access) {
        const char *offers[] = { credentials->access_token, credentials->tokens[0], credentials->tokens[1],
                                 credentials->tokens[2] };
        Digest hashes[ELEMENTSOF(offers)] = {};
        json_t *row = NULL;

        for (size_t i = 0; i < ELEMENTSOF(offers); i++)
                if (may_be_token(offers[i]))
                        hashes[i] = sha256_hex(offers[i], strlen(offers[i]));

        int r = db_cached_row(
                service->db, &row,
                SQL("SELECT sandboxes.organization_id, api, e2b_network, memory_mib, visibility, desired_state, "
                    " keep_host, hash, key_id, root_key(key_id) AS root_key_id, owner_keys[1] AS root_owner_id, "
                    " id AS cache_subject, CASE WHEN hash IS NOT NULL THEN key_cache_msec(key_id) "
                    "  WHEN $4::text || $5::text || $6::text || $7::text = '' AND (desired_state = 'open' OR api = 'e2b') "
                    "  THEN " CACHE_MSEC " END AS cache_msec "
                    "FROM sandboxes LEFT JOIN port_exposures ON sandbox_id = id AND port = $2 LEFT JOIN LATERAL ("
                    " SELECT hash, key_id FROM live_tokens AS token WHERE subject = id AND CASE kind "
                    "  WHEN 'access' THEN hash = $4 "
                    "  ELSE hash IN ($5, $6, $7) AND token.created_at > coalesce(closed_at, '-infinity') "
                    "   AND (token.port IN (0, $2) OR $2 <> $3) END ORDER BY kind LIMIT 1) AS offered ON true "
                    "WHERE id = $1 AND state <> 'deleted' "
                    " AND organization_is_active(sandboxes.organization_id)",
                    sandbox->text, port, INTERPRETER_PORT, hashes[0].text, hashes[1].text, hashes[2].text,
                    hashes[3].text));
        if (r <= 0)
                return r;

        port_access_done(access);
        *access = (PortAccess) {
                .row = row,
                .exposure = exposure_of(row, port),
                .was_set = field(row, "desired_state"),
                .keeps_host = field_bool(row, "keep_host"),
                .e2b_network = field(row, "e2b_network"),
                .memory_mib = field_int(row, "memory_mib"),
        };
        (void) uuid_parse(field_text(row, "root_owner_id"), &access->root_owner);
        for (size_t i = 0; i < ELEMENTSOF(offers); i++)
                if (field_is(row, "hash", hashes[i].text))
                        access->token = offers[i];
        r = uuid_parse(field_text(row, "organization_id"), &access->organization);
        return r < 0 ? r : 1;
}
