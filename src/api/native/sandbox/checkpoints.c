/* checkpoints.c: the routes for checkpoints, which the wire format calls a sandbox's snapshots. */
#include "lib/service/sandbox/checkpoints.h"

#include <inttypes.h>

#include "api/native/page.h"
#include "api/native/sandbox/handlers.h"
#include "lib/model/idle_policy.h"

#define INTERVAL_DEFAULT "10m"
#define KEEP_DEFAULT 6

static json_t *render_checkpoint(const json_t *row) {
        /* clang-format off */
        return json_merge(json_pack("{so so sO sO? ss? sn sO? ss+}",
                "id", id_to_json(CHECKPOINT_PREFIX, field_text(row, "id")),
                "sandbox_id", id_to_json("sbx_", field_text(row, "sandbox_id")),
                "snapshot_type", field(row, "type"),
                "label", field(row, "name"),
                "retention_tier", field_bool(row, "is_periodic") ? "periodic" : NULL,
                "size_bytes",
                "resources", field(row, "shape"),
                "template_digest", "sha256:", field_text(row, "template_digest")),
                json_pick(row, "state", "template", "failure_reason", "created_at"));
        /* clang-format on */
}

json_t *render_checkpoint_policy(const json_t *policy) {
        return policy ? json_pack("{so sO sO}", "interval",
                                  json_sprintf("%" PRId64 "s", field_int(policy, "interval_seconds")), "keep",
                                  field(policy, "keep"), "snapshot_type", field(policy, "type"))
                      : NULL;
}

int handle_create_checkpoint(Call *call) {
        const char *name = field_text(call->body, "label");
        auto_json json_t *handle = NULL;
        Uuid id;

        if (checkpoint_label_check(name, &call->caller.fault) < 0)
                return FAULTED;

        int r = checkpoint_create(&call->caller, &call->sandbox,
                                  checkpoint_type_parse(field_text_or(call->body, "snapshot_type", "full")),
                                  name, &id);
        if (r >= 0)
                r = await_handle(call, &id, handle_deadline(call), &handle);
        return r < 0 ? r
                     : call_reply(call, json_merge(TAKE_PTR(handle),
                                                   json_pack("{so}", "snapshot_id",
                                                             id_to_json(CHECKPOINT_PREFIX, id.text))));
}

int handle_list_checkpoints(Call *call) {
        auto_page PageRows page = {};
        PageRequest request;

        int r = page_begin(call, BY_ID, &request);
        if (r >= 0)
                r = checkpoints_list(&call->caller, &call->sandbox, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_checkpoint);
}

int handle_get_checkpoint(Call *call) {
        auto_json json_t *row = NULL;

        int r = checkpoint_load(&call->caller, &call->sandbox, checkpoint_reference(call->name), &row);
        return r < 0 ? r : call_reply(call, render_checkpoint(row));
}

int handle_delete_checkpoint(Call *call) {
        int r = checkpoint_delete(&call->caller, &call->sandbox, checkpoint_reference(call->name));

        return r < 0 ? r : call_reply_ok(call);
}

int handle_rollback(Call *call) {
        Uuid operation;

        int r = sandbox_roll_back(&call->caller, &call->sandbox,
                                  checkpoint_reference(field_text(call->body, "snapshot_name")),
                                  field_bool(call->body, "auto_restart"), &operation);
        return r < 0 ? r : reply_with_handle(call, &operation);
}

static int set_policy(Call *call, const json_t *policy) {
        Uuid operation;

        int r = sandbox_set_checkpoint_policy(&call->caller, &call->sandbox, policy, &operation);
        return r < 0 ? r : reply_with_handle(call, &operation);
}

int handle_enable_checkpoints(Call *call) {
        usec_t interval;

        if (idle_policy_parse_time(field_text_or(call->body, "interval", INTERVAL_DEFAULT), "interval",
                                   &interval, &call->caller.fault) < 0)
                return FAULTED;

        auto_json json_t *policy =
                json_pack("{sI sI ss}", "interval_seconds", (json_int_t) (interval / SEC), "keep",
                          (json_int_t) field_int_or(call->body, "keep", KEEP_DEFAULT), "type",
                          field_text_or(call->body, "snapshot_type", "full"));
        return policy ? set_policy(call, policy) : -ENOMEM;
}

int handle_disable_checkpoints(Call *call) {
        return set_policy(call, NULL);
}
