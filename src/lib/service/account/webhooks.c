/* webhooks.c: creates, lists and deletes webhooks. */
#include "lib/service/account/webhooks.h"

#include "lib/egress/sealed.h"
#include "lib/ipc/ipc.h"
#include "lib/service/account/feed.h"

#define WEBHOOKS_MAX 16
#define CHECK_TIMEOUT (20 * SEC)

/* space-api may not read the secret. */
#define SELECT_WEBHOOKS                                                                                      \
        "SELECT id, organization_id, url, sealed_url, event_types, failures, next_attempt_at, last_error, "  \
        " last_delivered_at, created_at FROM webhooks "

/* Asks space-webhooks whether it may post to the URL. The call also starts that daemon. */
static int check_url(Caller *caller, const char *url) {
        auto_reply IpcReply verdict = {};

        int r = ipc_call(WEBHOOKS_ADDRESS, WEBHOOKS_METHOD("Check"),
                         json_pack("{ss ss}", "organization", organization_of(caller), "url", url),
                         after(CHECK_TIMEOUT), &verdict, &caller->fault);
        if (r >= 0 && field(verdict.body, "problem"))
                return fail_field(&caller->fault, FAULT_INVALID, "url", "%s",
                                  field_text(verdict.body, "problem"));
        return r;
}

typedef struct Creation {
        Caller *caller;
        Uuid id;
        const json_t *event_types;
        const json_t *secrets; /* The url and the secret, each clear or sealed. */
        int64_t position;      /* The sequence of the last event that the webhook does not get. */
        json_t **row;
} Creation;

static int insert_row(void *userdata) {
        const Creation *creation = userdata;
        Caller *caller = creation->caller;
        Db *db = caller->service->db;

        /* The organization's lock makes the count of its webhooks hold until the commit. */
        int r = db_queue(db, SQL("SELECT FROM organizations WHERE id = $1 FOR NO KEY UPDATE",
                                 organization_of(caller)));
        if (r >= 0)
                r = db_queue(db, SQL("INSERT INTO webhooks (id, organization_id, event_types, position, "
                                     " url, secret, sealed_url, sealed_secret) "
                                     "SELECT $1, $2, $3, $4, coalesce($5::jsonb->>'url', ''), "
                                     " coalesce($5->>'secret', ''), $5->>'sealed_url', $5->>'sealed_secret' "
                                     "WHERE (SELECT count(id) FROM webhooks WHERE organization_id = $2) < $6 "
                                     "ON CONFLICT DO NOTHING",
                                     creation->id.text, organization_of(caller), creation->event_types,
                                     creation->position, creation->secrets, WEBHOOKS_MAX));
        if (r >= 0)
                r = db_row(db, creation->row, SQL(SELECT_WEBHOOKS "WHERE id = $1", creation->id.text));
        return r == 0 ? fail(&caller->fault, FAULT_PRECONDITION, "there are %d webhooks already; delete one",
                             WEBHOOKS_MAX)
                      : r;
}

int webhook_create(Caller *caller, const char *url, const json_t *event_types, json_t **row) {
        /* Receivers decode the secret as base64. Hex digits are valid as that, and these hold 256 random
         * bits. */
        const char *secret = FORMAT("whsec_%s", secret_new().text);
        auto_json json_t *secrets = json_pack("{ss ss}", "url", url, "secret", secret);
        Creation creation = { caller, uuid_new(), event_types, secrets, .row = row };
        Sealer sealer;

        int r = secrets ? check_url(caller, url) : -ENOMEM;
        if (r >= 0)
                r = sealer_load(caller->service->db, &sealer, &caller->fault);
        if (r >= 0)
                r = webhook_seal(&sealer, organization_of(caller), secrets);
        if (r >= 0)
                r = feed_last_sequence(caller, &creation.position);
        if (r >= 0)
                r = db_transact(caller->service->db, insert_row, &creation);
        if (r < 0)
                return r;

        return json_object_update_new(*row, json_pack("{ss ss}", "url", url, "secret", secret)) < 0 ? -ENOMEM
                                                                                                    : 0;
}

int webhooks_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        int r = page_fetch(caller, request,
                           SQL(SELECT_WEBHOOKS "WHERE organization_id = $1 AND ($2::uuid IS NULL OR id < $2) "
                                               "ORDER BY id DESC LIMIT $3",
                               organization_of(caller), request->after, request->limit + 1),
                           ret);
        for_each_item(row, ret->rows)
                if (r >= 0)
                        r = field_open(SECRET_SHOWN, organization_of(caller), row, "url", &caller->fault);
        return r;
}

int webhook_delete(Caller *caller, const Uuid *id) {
        int r = db_exec(caller->service->db,
                        SQL("DELETE FROM webhooks WHERE id = $1 AND organization_id = $2", id->text,
                            organization_of(caller)));

        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such webhook") : MIN(r, 0);
}
