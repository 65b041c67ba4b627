/* credentials.c: the routes for credentials. A secret is sealed as it arrives, and no route gives one back.
 */

#include "lib/service/network/credentials.h"
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/base/text.h"
#include "lib/service/network/network_policy.h"

#define AWS "aws_secrets_manager"
#define WINDOW_MAX (31 * DAY)

#define OWN_ROW " WHERE id = $1 AND organization_id = $2 AND deleted_at IS NULL "

static json_t *render_credential(const json_t *row) {
        return json_merge(json_pack("{sO sO sb}", "credential_reference_id", field(row, "id"), "provider",
                                    field(field(row, "request"), "provider"), "has_secret",
                                    field(row, "sealed_secret") != NULL),
                          json_pick(row, "name", "hosts", "rate_limit", "created_at", "updated_at"));
}

static int seal(Call *call, const char *id, Buffer *out) {
        return credential_seal(&call->caller, id, field_text(call->body, "secret"), out);
}

static const char *text_or_null(const Buffer *buffer) {
        return buffer->size > 0 ? buffer_data(buffer) : NULL;
}

/* An empty object is no limit. */
static int take_rate_limit(Call *call, const json_t **ret_limit, usec_t *ret_window) {
        const json_t *limit = field(call->body, "rate_limit");

        *ret_limit = json_object_size(limit) > 0 ? limit : NULL;
        *ret_window = 0;
        if (*ret_limit &&
            (!field(limit, "requests") || duration_parse(field_text(limit, "per"), ret_window) < 0 ||
             *ret_window < SEC || *ret_window > WINDOW_MAX))
                return fail_field(
                        &call->caller.fault, FAULT_INVALID, "rate_limit",
                        "rate_limit needs requests, and per from 1s to 31d, as in {\"requests\": 5, \"per\": \"1m\"}");
        return 0;
}

static int check_provider(Call *call) {
        json_t *body = call->body;
        bool is_aws = field_is(body, "provider", AWS);
        const char *needed = !is_aws ? "secret" : field(body, "request_id") ? "secret_arn" : "request_id";

        if (!field(body, needed))
                return fail_field(&call->caller.fault, FAULT_SHAPE, needed, "%s is required", needed);
        if (!is_aws && field(body, "secret_arn"))
                return fail_field(&call->caller.fault, FAULT_SHAPE, "secret_arn",
                                  "secret_arn goes with the provider " AWS);
        return is_aws || json_object_set_new(body, "provider", json_string("builtin")) >= 0 ? 0 : -ENOMEM;
}

/* Answers a request whose insert met another row, or the bound. */
static int reply_with_earlier(Call *call, const json_t *request) {
        Caller *caller = &call->caller;
        auto_json json_t *row = NULL;
        auto_buffer Buffer sealed = {};
        auto_reply IpcReply reply = {};

        int r = db_row(
                caller->service->db, &row,
                SQL("SELECT *, request_id = $2 AS is_replay FROM credentials WHERE organization_id = $1 "
                    " AND (request_id = $2 OR (name = $3 AND deleted_at IS NULL)) ORDER BY is_replay DESC NULLS LAST",
                    organization_of(caller), field_text(request, "request_id"), field_text(request, "name")));
        if (r == 0)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the organization has %d credentials; delete one", CREDENTIALS_MAX);
        if (r > 0 && !field_bool(row, "is_replay"))
                return fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                  "there is a credential \"%s\" already", field_text(request, "name"));

        if (r >= 0)
                r = seal(call, field_text(row, "id"), &sealed);
        if (r >= 0 && sealed.size > 0)
                r = egress_call(caller, EGRESS_METHOD("CompareSecrets"),
                                json_pack("{ss sO s[ss?]}", "organization", organization_of(caller),
                                          "credential", field(row, "id"), "sealed", buffer_data(&sealed),
                                          field_text(row, "sealed_secret")),
                                &reply);
        if (r < 0)
                return r;
        if (field(row, "deleted_at") || !json_equal(request, field(row, "request")) ||
            (sealed.size > 0 && !field_bool(reply.body, "equal")))
                return fail_field(&caller->fault, FAULT_CONFLICT, "request_id",
                                  "this request_id was used for a different credential; send a new one");
        return call_reply(call, render_credential(row));
}

int handle_create_credential(Call *call) {
        auto_json json_t *row = NULL;
        auto_buffer Buffer sealed = {};
        Uuid id = uuid_new();
        const json_t *limit;
        usec_t window;

        int r = check_provider(call);
        if (r >= 0)
                r = take_rate_limit(call, &limit, &window);
        if (r >= 0)
                r = credential_hosts_normalize(field(call->body, "hosts"), &call->caller.fault);
        if (r >= 0)
                r = seal(call, id.text, &sealed);
        if (r < 0)
                return r;

        auto_json json_t *request = json_copy(call->body);
        json_object_del(request, "secret");

        /* The same ID is this statement's own earlier try. */
        r = db_row(
                call->caller.service->db, &row,
                SQL("WITH made AS ("
                    " INSERT INTO credentials (id, organization_id, request, request_id, name, sealed_secret, rate_limit, rate_window, hosts, hosts_were_given) "
                    " SELECT $1, $2, $3, $3::jsonb->>'request_id', $3->>'name', $4, $5, $6::bigint * interval '1 microsecond', "
                    "  hosts_union('[]', $8), $8 IS NOT NULL "
                    " WHERE (SELECT count(*) FROM credentials WHERE organization_id = $2 AND deleted_at IS NULL) < $7 "
                    " ON CONFLICT DO NOTHING RETURNING *) "
                    "SELECT * FROM made UNION ALL SELECT * FROM credentials WHERE id = $1",
                    id.text, organization_of(&call->caller), request, text_or_null(&sealed), limit, window,
                    CREDENTIALS_MAX, field(call->body, "hosts")));
        return r < 0    ? r
               : r == 0 ? reply_with_earlier(call, request)
                        : call_reply(call, render_credential(row));
}

int handle_list_credentials(Call *call) {
        Page page;
        int r = page_begin(call, BY_ID, &page);

        return r < 0 ? r
                     : page_reply(
                               call, &page,
                               SQL("SELECT * FROM credentials WHERE organization_id = $1 AND deleted_at IS NULL "
                                   " AND ($2::uuid IS NULL OR id < $2) ORDER BY id DESC LIMIT $3",
                                   organization_of(&call->caller), page.after, page.limit + 1),
                               render_credential);
}

static int require_row(Call *call, int found) {
        return found == 0 ? fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such credential") : found;
}

int handle_get_credential(Call *call) {
        auto_json json_t *row = NULL;

        int r = require_row(call, db_row(call->caller.service->db, &row,
                                         SQL("SELECT * FROM credentials" OWN_ROW, call->id.text,
                                             organization_of(&call->caller))));
        return r < 0 ? r : call_reply(call, render_credential(row));
}

int handle_update_credential(Call *call) {
        auto_json json_t *row = NULL;
        auto_buffer Buffer sealed = {};
        const json_t *limit;
        usec_t window;

        int r = take_rate_limit(call, &limit, &window);
        if (r >= 0)
                r = credential_hosts_normalize(field(call->body, "hosts"), &call->caller.fault);
        if (r >= 0)
                r = seal(call, call->id.text, &sealed);
        if (r >= 0)
                r = require_row(
                        call,
                        db_row(call->caller.service->db, &row,
                               SQL("UPDATE credentials SET sealed_secret = coalesce($3, sealed_secret), updated_at = now(), "
                                   " version = version + ($3 IS NOT NULL)::integer, "
                                   " hosts = hosts_union('[]', coalesce($7, hosts)), hosts_were_given = hosts_were_given OR $7 IS NOT NULL, "
                                   " rate_limit = CASE WHEN $4 THEN $5 ELSE rate_limit END, "
                                   " rate_window = CASE WHEN $4 THEN $6::bigint * interval '1 microsecond' ELSE rate_window END" OWN_ROW
                                   "RETURNING *",
                                   call->id.text, organization_of(&call->caller), text_or_null(&sealed),
                                   field(call->body, "rate_limit") != NULL, limit, window,
                                   field(call->body, "hosts"))));
        if (r >= 0)
                r = egress_enforce(&call->caller, organization_of(&call->caller));
        return r < 0 ? r : call_reply(call, render_credential(row));
}

static int delete_credential(void *userdata) {
        Call *call = userdata;
        Db *db = call->caller.service->db;
        const char *id = call->id.text, *organization = organization_of(&call->caller);
        auto_json json_t *user = NULL;

        int r = require_row(
                call, db_exec(db, SQL("SELECT FROM credentials" OWN_ROW "FOR UPDATE", id, organization)));
        if (r >= 0)
                r = db_row(db, &user,
                           SQL("SELECT sandbox_id FROM wanted_policies WHERE organization_id = $2 "
                               " AND policy_credentials(policy) ? $1 LIMIT 1",
                               id, organization));
        if (r > 0)
                return fail(&call->caller.fault, FAULT_PRECONDITION,
                            "the policy of sbx_%s uses this credential; change that first",
                            field_text(user, "sandbox_id"));
        return r < 0 ? r
                     : db_exec(db,
                               SQL("UPDATE credentials SET sealed_secret = NULL, deleted_at = now()" OWN_ROW,
                                   id, organization));
}

int handle_delete_credential(Call *call) {
        int r = db_transact(call->caller.service->db, delete_credential, call);
        if (r >= 0)
                http_respond_empty(call->http);
        return MIN(r, 0);
}
