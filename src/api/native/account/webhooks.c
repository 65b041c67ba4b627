/* webhooks.c: the routes that manage webhooks. space-webhooks delivers. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/egress/sealed.h"
#include "lib/ipc/ipc.h"

#define WEBHOOKS_MAX 16
#define CHECK_TIMEOUT (20 * SEC)
#define COLUMNS                                                                                              \
        "id, organization_id, url, sealed_url, event_types, failures, next_attempt_at, last_error, last_delivered_at, created_at"

/* The URL is sealed too, since it often holds all that the receiver asks of a sender. */
static json_t *render_webhook(const json_t *stored) {
        auto_json json_t *row = json_copy((json_t *) stored);

        if (field_open(SECRET_SHOWN, field_text(row, "organization_id"), row, "url", &(Fault) {}) < 0)
                return NULL;
        return json_merge(json_pack("{so sO?}", "id", id_to_json("wh_", field_text(row, "id")),
                                    "next_attempt_at",
                                    field_int(row, "failures") > 0 ? field(row, "next_attempt_at") : NULL),
                          json_pick(row, "url", "event_types", "failures", "last_error", "last_delivered_at",
                                    "created_at"));
}

typedef struct Creation {
        Call *call;
        Uuid id;
        int64_t position;
        const json_t *secrets; /* The url and the secret, each clear or sealed. */
        json_t *row;
} Creation;

static int insert_row(void *userdata) {
        Creation *creation = userdata;
        Caller *caller = &creation->call->caller;
        const json_t *body = creation->call->body;
        Db *db = caller->service->db;

        int r = db_queue(db, SQL("SELECT FROM organizations WHERE id = $1 FOR NO KEY UPDATE",
                                 organization_of(caller)));
        if (r >= 0)
                r = db_queue(
                        db,
                        SQL("INSERT INTO webhooks (id, organization_id, event_types, position, url, secret, sealed_url, sealed_secret) "
                            "SELECT $1, $2, $3, $4, coalesce($5::jsonb->>'url', ''), coalesce($5->>'secret', ''), $5->>'sealed_url', $5->>'sealed_secret' "
                            "WHERE (SELECT count(id) FROM webhooks WHERE organization_id = $2) < $6 ON CONFLICT DO NOTHING",
                            creation->id.text, organization_of(caller), field(body, "event_types"),
                            creation->position, creation->secrets, WEBHOOKS_MAX));
        if (r >= 0)
                r = db_row(db, &creation->row,
                           SQL("SELECT " COLUMNS " FROM webhooks WHERE id = $1", creation->id.text));
        return r == 0 ? fail(&caller->fault, FAULT_PRECONDITION, "there are %d webhooks already; delete one",
                             WEBHOOKS_MAX)
                      : r;
}

int handle_create_webhook(Call *call) {
        Caller *caller = &call->caller;
        auto_reply IpcReply verdict = {};

        /* Hex digits are base64 too, and 64 of them hold 256 random bits in 48 bytes. */
        const char *secret = FORMAT("whsec_%s", secret_new().text);
        auto_json json_t *secrets = json_pack("{sO ss}", "url", field(call->body, "url"), "secret", secret);
        Creation creation = { call, uuid_new(), .secrets = secrets };
        Sealer sealer;

        /* This also starts the daemon. */
        int r = ipc_call(WEBHOOKS_ADDRESS, WEBHOOKS_METHOD("Check"),
                         json_pack("{ss sO}", "organization", organization_of(caller), "url",
                                   field(call->body, "url")),
                         after(CHECK_TIMEOUT), &verdict, &caller->fault);
        if (r >= 0 && field(verdict.body, "problem"))
                return fail_field(&caller->fault, FAULT_INVALID, "url", "%s",
                                  field_text(verdict.body, "problem"));
        if (r >= 0)
                r = secrets ? sealer_load(caller->service->db, &sealer, &caller->fault) : -ENOMEM;
        if (r >= 0)
                r = webhook_seal(&sealer, organization_of(caller), secrets);
        if (r >= 0)
                r = last_event(caller, &creation.position);
        if (r >= 0)
                r = db_transact(caller->service->db, insert_row, &creation);

        auto_json json_t *row = creation.row;
        return r < 0 ? r
                     : call_reply(call, json_merge(render_webhook(row), json_pack("{ss}", "secret", secret)));
}

int handle_list_webhooks(Call *call) {
        Page page;

        int r = page_begin(call, BY_ID, &page);
        return r < 0 ? r
                     : page_reply(
                               call, &page,
                               SQL("SELECT " COLUMNS
                                   " FROM webhooks WHERE organization_id = $1 AND ($2::uuid IS NULL OR id < $2) "
                                   "ORDER BY id DESC LIMIT $3",
                                   organization_of(&call->caller), page.after, page.limit + 1),
                               render_webhook);
}

int handle_delete_webhook(Call *call) {
        int r = db_exec(call->caller.service->db,
                        SQL("DELETE FROM webhooks WHERE id = $1 AND organization_id = $2", call->id.text,
                            organization_of(&call->caller)));

        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such webhook");
        return r < 0 ? r : call_reply_ok(call);
}
