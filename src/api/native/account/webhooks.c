/* webhooks.c: the routes for webhooks. */
#include "lib/service/account/webhooks.h"

#include "api/native/account/handlers.h"
#include "api/native/page.h"

static json_t *render_webhook(const json_t *row) {
        return json_merge(json_pack("{so sO?}", "id", id_to_json("wh_", field_text(row, "id")),
                                    "next_attempt_at",
                                    field_int(row, "failures") > 0 ? field(row, "next_attempt_at") : NULL),
                          json_pick(row, "url", "event_types", "failures", "last_error", "last_delivered_at",
                                    "created_at"));
}

int handle_create_webhook(Call *call) {
        auto_json json_t *row = NULL;

        int r = webhook_create(&call->caller, field_text(call->body, "url"), field(call->body, "event_types"),
                               &row);
        return r < 0 ? r : call_reply(call, json_merge(render_webhook(row), json_pick(row, "secret")));
}

int handle_list_webhooks(Call *call) {
        return page_serve(call, BY_ID, webhooks_list, render_webhook);
}

int handle_delete_webhook(Call *call) {
        int r = webhook_delete(&call->caller, &call->id);

        return r < 0 ? r : call_reply_ok(call);
}
