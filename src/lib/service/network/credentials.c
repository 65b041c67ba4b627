/* credentials.c: stores, changes and deletes credentials. */
#include "lib/service/network/credentials.h"

#include "lib/egress/http.h"
#include "lib/service/network/aws_secrets.h"
#include "lib/service/network/egress.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/placeholders.h"
#include "lib/task/task.h"

#define RATE_WINDOW_MAX (31 * DAY)
#define FIRST_FETCH_WAIT (10 * SEC)
#define FIRST_FETCH_POLL (100 * MSEC)

#define OWN_ROWS " WHERE organization_id = $1 AND deleted_at IS NULL "
#define OWN_ROW OWN_ROWS "AND id = $2 "
#define USABLE_BY(key) " AND key_may_use($" #key ", 'secrets', id::text) "
#define ERASE_ROW "UPDATE credentials SET sealed_secret = NULL, deleted_at = now()" OWN_ROW

static int require_row(Caller *caller, int n_rows) {
        return n_rows == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such credential")
                           : MIN(n_rows, 0);
}

/* CredentialFields as they go into the database. */
typedef struct Columns {
        const json_t *rate_limit; /* NULL for no limit. */
        usec_t rate_window;
        Buffer sealed_secret;
} Columns;

static void columns_done(Columns *columns) {
        buffer_done(&columns->sealed_secret);
}

static const char *text_or_null(const Buffer *buffer) {
        return buffer->size > 0 ? buffer_data(buffer) : NULL;
}

static int take_rate_limit(const json_t *limit, Columns *columns, Fault *fault) {
        usec_t window;

        if (json_object_size(limit) == 0)
                return 0;
        if (!field(limit, "requests") || duration_parse(field_text(limit, "per"), &window) < 0 ||
            window < SEC || window > RATE_WINDOW_MAX)
                return fail_field(fault, FAULT_INVALID, "rate_limit",
                                  "rate_limit needs requests, and per from 1s to 31d, "
                                  "as in {\"requests\": 5, \"per\": \"1m\"}");

        columns->rate_limit = limit;
        columns->rate_window = window;
        return 0;
}

/* With no secret the buffer stays empty. */
static int seal_secret(Caller *caller, const char *id, const char *secret, Buffer *out) {
        if (!secret)
                return 0;
        if (!secret_fits_header(secret, strlen(secret)))
                return fail_field(
                        &caller->fault, FAULT_INVALID, "secret",
                        "a secret must be printable ASCII, with no line end and no space at either end");
        return egress_seal(caller, id, secret, out);
}

static int take_fields(Caller *caller, const Uuid *id, const CredentialFields *fields, Columns *columns) {
        int r = take_rate_limit(fields->rate_limit, columns, &caller->fault);
        if (r >= 0)
                r = credential_hosts_normalize(fields->hosts, &caller->fault);
        return r < 0 ? r : seal_secret(caller, id->text, fields->secret, &columns->sealed_secret);
}

/* Returns 1 if the row holds that secret, or if none is given. Only space-egress can compare two secrets. */
static int has_secret(Caller *caller, const json_t *row, const char *secret) {
        auto_buffer Buffer sealed = {};
        auto_reply IpcReply reply = {};

        if (!secret)
                return 1;

        int r = seal_secret(caller, field_text(row, "id"), secret, &sealed);
        if (r >= 0)
                r = egress_call(caller, EGRESS_METHOD("CompareSecrets"),
                                json_pack("{ss sO s[ss?]}", "organization", organization_of(caller),
                                          "credential", field(row, "id"), "sealed", buffer_data(&sealed),
                                          field_text(row, "sealed_secret")),
                                &reply);
        return r < 0 ? r : field_bool(reply.body, "equal");
}

/* For a create that inserted nothing: gives the credential that the same request made before, or else says
 * what stood in the way. */
static int load_earlier(Caller *caller, const NewCredential *credential, json_t **row) {
        const char *name = field_text(credential->request, "name");

        int r = db_row(caller->service->db, row,
                       SQL("SELECT *, request_id = $2 AS is_replay FROM credentials "
                           "WHERE organization_id = $1 "
                           " AND (request_id = $2 OR (name = $3 AND deleted_at IS NULL)) "
                           "ORDER BY is_replay DESC NULLS LAST",
                           organization_of(caller), field_text(credential->request, "request_id"), name));
        if (r < 0)
                return r;
        if (r == 0)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the organization has %d credentials; delete one", CREDENTIALS_MAX);
        if (!field_bool(*row, "is_replay"))
                return fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                  "there is a credential \"%s\" already", name);

        r = has_secret(caller, *row, credential->fields.secret);
        if (r < 0)
                return r;
        if (r == 0 || field(*row, "deleted_at") || !json_equal(credential->request, field(*row, "request")))
                return fail_field(&caller->fault, FAULT_CONFLICT, "request_id",
                                  "this request_id was used for a different credential; send a new one");
        return 0;
}

static int insert(Caller *caller, const NewCredential *credential, json_t **row) {
        auto_cleanup(columns_done) Columns columns = {};
        auto_json json_t *placeholder = NULL;
        Uuid id = uuid_new();

        int r = take_fields(caller, &id, &credential->fields, &columns);
        if (r >= 0 && credential->has_random_placeholder)
                r = placeholder_generate(caller, &placeholder);
        if (r < 0)
                return r;

        /* The last line finds the row if the statement was sent twice, and its first try was committed. */
        r = db_row(caller->service->db, row,
                   SQL("WITH made AS ("
                       " INSERT INTO credentials (organization_id, id, request, request_id, name, "
                       "  sealed_secret, rate_limit, rate_window, hosts, hosts_were_given, metadata, "
                       "  placeholder, sealed_placeholder) "
                       " SELECT $1, $2, $3, $3::jsonb->>'request_id', $3->>'name', "
                       "  $4, $5, $6::bigint * interval '1 microsecond', hosts_union('[]', $7), "
                       "  $7 IS NOT NULL, coalesce($8, jsonb '{}'), "
                       "  $9::jsonb->>'placeholder', $9->>'sealed_placeholder' "
                       " WHERE (SELECT count(*) FROM credentials" OWN_ROWS ") < $10 "
                       " ON CONFLICT DO NOTHING RETURNING *) "
                       "SELECT * FROM made UNION ALL SELECT * FROM credentials WHERE id = $2",
                       organization_of(caller), id.text, credential->request,
                       text_or_null(&columns.sealed_secret), columns.rate_limit, columns.rate_window,
                       credential->fields.hosts, credential->fields.metadata, placeholder, CREDENTIALS_MAX));
        return r == 0 ? load_earlier(caller, credential, row) : MIN(r, 0);
}

/* A repeated request gets its credential even if the ARN is no longer allowed. */
static int check_secret_arn(Caller *caller, const json_t *request) {
        int r = db_exec(caller->service->db,
                        SQL("SELECT FROM credentials WHERE organization_id = $1 AND request_id = $2",
                            organization_of(caller), field_text(request, "request_id")));

        return r == 0 ? aws_secret_require_allowed(caller, field_text(request, "secret_arn")) : MIN(r, 0);
}

/* The wait lets the caller use the credential at once, or see what is wrong with it. */
static int await_first_fetch(Caller *caller, json_t **row) {
        Uuid id;

        int r = uuid_parse(field_text(*row, "id"), &id);
        for (usec_t deadline = after(FIRST_FETCH_WAIT); r >= 0; task_sleep(FIRST_FETCH_POLL)) {
                r = credential_load(caller, &id, row);
                if (r < 0 || !aws_secret_is_pending(*row) || monotonic() >= deadline)
                        break;
        }
        return r;
}

int credential_create(Caller *caller, const NewCredential *credential, json_t **row) {
        bool names_arn = field(credential->request, "secret_arn");

        int r = names_arn ? check_secret_arn(caller, credential->request) : 0;
        if (r >= 0)
                r = insert(caller, credential, row);
        return r >= 0 && names_arn ? await_first_fetch(caller, row) : r;
}

int credential_load(Caller *caller, const Uuid *id, json_t **row) {
        return require_row(caller,
                           db_row(caller->service->db, row,
                                  SQL("SELECT *," AWS_STATUS_COLUMN "FROM credentials" OWN_ROW USABLE_BY(3),
                                      organization_of(caller), id->text, bounded_key_of(caller))));
}

int credential_find_named(Caller *caller, const char *name, const char *compact_id, json_t **row) {
        return db_row(caller->service->db, row,
                      SQL("SELECT * FROM credentials" OWN_ROWS "AND name IS NOT NULL "
                          " AND (name IN ($2, lower($2)) OR replace(id::text, '-', '') = $3)" USABLE_BY(4),
                          organization_of(caller), name, compact_id, bounded_key_of(caller)));
}

static int list(Caller *caller, bool only_named, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT *," AWS_STATUS_COLUMN "FROM credentials" OWN_ROWS USABLE_BY(5)
                              "AND (NOT $2 OR name IS NOT NULL) "
                              " AND ($3::uuid IS NULL OR id < $3) ORDER BY id DESC LIMIT $4",
                              organization_of(caller), only_named, request->after, request->limit + 1,
                              bounded_key_of(caller)),
                          ret);
}

int credentials_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return list(caller, false, request, ret);
}

int credentials_list_named(Caller *caller, const PageRequest *request, PageRows *ret) {
        return list(caller, true, request, ret);
}

int credential_update(Caller *caller, const Uuid *id, const CredentialFields *fields, json_t **row) {
        auto_cleanup(columns_done) Columns columns = {};

        int r = take_fields(caller, id, fields, &columns);
        if (r < 0)
                return r;

        /* A secret seals differently each time, so an equal sealed_secret means that the statement was sent
         * twice. The version then rises only once. */
        r = db_row(
                caller->service->db, row,
                SQL("UPDATE credentials SET sealed_secret = coalesce($3, sealed_secret), "
                    " version = version + ($3 IS NOT NULL AND sealed_secret IS DISTINCT FROM $3)::integer, "
                    " hosts = hosts_union('[]', coalesce($4, hosts)), "
                    " hosts_were_given = hosts_were_given OR $4 IS NOT NULL, "
                    " rate_limit = CASE WHEN $5 THEN $6 ELSE rate_limit END, "
                    " rate_window = CASE WHEN $5 THEN $7::bigint * interval '1 microsecond' "
                    "  ELSE rate_window END, "
                    " metadata = coalesce($8, metadata), updated_at = now()" OWN_ROW
                    "RETURNING *," AWS_STATUS_COLUMN,
                    organization_of(caller), id->text, text_or_null(&columns.sealed_secret), fields->hosts,
                    fields->rate_limit != NULL, columns.rate_limit, columns.rate_window, fields->metadata));
        r = require_row(caller, r);
        return r < 0 ? r : egress_enforce(caller, organization_of(caller));
}

typedef struct Deletion {
        Caller *caller;
        const Uuid *id;
        Uuid *ret_sandbox;
} Deletion;

/* The row's lock waits for transactions that are storing a policy with this credential: see references.h. */
static int delete_unused(void *userdata) {
        const Deletion *deletion = userdata;
        Caller *caller = deletion->caller;
        const char *organization = organization_of(caller), *id = deletion->id->text;
        Db *db = caller->service->db;
        auto_json json_t *use = NULL;

        int r = require_row(
                caller, db_exec(db, SQL("SELECT FROM credentials" OWN_ROW "FOR UPDATE", organization, id)));
        if (r >= 0)
                r = db_row(db, &use,
                           SQL("SELECT sandbox_id FROM wanted_policies "
                               "WHERE organization_id = $1 AND policy_credentials(policy) ? $2 LIMIT 1",
                               organization, id));
        if (r < 0)
                return r;
        if (r == 0)
                return db_exec(db, SQL(ERASE_ROW, organization, id));

        r = uuid_parse(field_text(use, "sandbox_id"), deletion->ret_sandbox);
        return r < 0 ? r : -EBUSY;
}

int credential_delete(Caller *caller, const Uuid *id, Uuid *ret_sandbox) {
        return db_transact(caller->service->db, delete_unused, &(Deletion) { caller, id, ret_sandbox });
}

int credential_revoke(Caller *caller, const Uuid *id) {
        int r = db_exec(caller->service->db, SQL(ERASE_ROW, organization_of(caller), id->text));

        return r < 0 ? r : egress_enforce(caller, organization_of(caller));
}
