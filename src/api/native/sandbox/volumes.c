/* volumes.c: the routes on volumes. */
#include "lib/service/volume/volumes.h"

#include "api/native/sandbox/handlers.h"
#include "lib/service/access/tokens.h"

#define PAGE_SIZE 100

static int64_t size_in_gib(const json_t *row) {
        return (field_int(row, "size_mib") + 1023) / 1024;
}

static const char *state_under(SandboxState owner) {
        return owner == STATE_CREATING ? "attaching" : owner == STATE_DELETING ? "detaching" : "attached";
}

static json_t *render_volume(const json_t *row) {
        bool is_attached = field(row, "owner_id") && !volume_has_helper(row);
        const char *path = NULL;

        for_each_item(mount, field(row, "owner_mounts"))
                if (is_attached && field_is(mount, "id", field_text(row, "id")))
                        path = field_text(mount, "path");

        /* clang-format off */
return json_merge(json_pick(row, "name", "size_mib", "token", "created_at"), json_pack("{sO so ss sI ss? ss? sb ss sb}",
        "volume_id", field(row, "id"),
        "sandbox_id", id_to_json("sbx_", is_attached ? field_text(row, "visible_owner_id") : NULL),
        "type", "ebs",
        "size_gib", (json_int_t) size_in_gib(row),
        "mount", path,
        "permissions", is_attached ? "read_write" : NULL,
        "retained", true,
        "state", is_attached ? state_under(state_parse(field_text(row, "owner_state"))) : "available",
        "delete_requested", false));
        /* clang-format on */
}

json_t *render_volume_mounts(const Sandbox *sandbox) {
        json_t *mounts = json_array();

        for_each_item(mount, sandbox->volumes)
                /* clang-format off */
json_array_append_new(mounts, json_pack("{sO ss sI sO ss ss}",
        "volume_id", field(mount, "id"),
        "type", "ebs",
        "size_gib", (json_int_t) size_in_gib(mount),
        "mount", field(mount, "path"),
        "permissions", field_bool(mount, "read_only") ? "read_only" : "read_write",
        "state", state_under(sandbox->state)));
        /* clang-format on */
        return mounts;
}

static int64_t wanted_mib(const json_t *body) {
        return field_int_or(body, "size_mib", field_int(body, "size_gib") * 1024);
}

int take_volume_mounts(const json_t *given, json_t *wanted, Fault *fault) {
        for_each_item(mount, given) {
                if (field(mount, "volume_id") ? wanted_mib(mount) > 0
                                              : !field(mount, "name") && wanted_mib(mount) == 0)
                        return fail_field(
                                fault, FAULT_INVALID, "volume_mounts",
                                "a mount names a volume by volume_id or name, or has the size of a new one");
                json_array_append_new(
                        wanted, json_pack("{sO* sO* so* sO sb}", "id", field(mount, "volume_id"), "name",
                                          field(mount, "name"), "size_mib",
                                          wanted_mib(mount) > 0 ? json_integer(wanted_mib(mount)) : NULL,
                                          "path", field(mount, "mount"), "read_only",
                                          field_is(mount, "permissions", "read_only")));
        }
        return 0;
}

static int require_size(Call *call) {
        if (!field(call->body, "size_gib") == !field(call->body, "size_mib"))
                return fail_field(&call->caller.fault, FAULT_SHAPE, "size_gib",
                                  "give one of size_gib and size_mib");
        return 0;
}

int handle_create_volume(Call *call) {
        Uuid operation;

        int r = require_size(call);
        if (r >= 0)
                r = volume_submit_create(&call->caller, field_text(call->body, "name"),
                                         wanted_mib(call->body), &operation);
        return r < 0 ? r : reply_with_operation(call, &operation);
}

int handle_list_volumes(Call *call) {
        const char *given = http_query(call->http, "after");
        auto_json json_t *rows = NULL, *volumes = json_array();
        Uuid position;

        int r = given ? id_parse("", given, "after", &position, &call->caller.fault) : 0;
        if (r >= 0)
                r = volumes_list(&call->caller, given ? &position : NULL, PAGE_SIZE + 1, &rows);
        if (r >= 0)
                r = tokens_issue(&call->caller, TOKEN_VOLUME, rows);
        if (r < 0)
                return r;

        for (size_t i = 0; i < MIN(json_array_size(rows), PAGE_SIZE); i++)
                json_array_append_new(volumes, render_volume(json_array_get(rows, i)));
        return call_reply(call, json_pack("{sO sO?}", "volumes", volumes, "next_after",
                                          json_array_size(rows) > PAGE_SIZE
                                                  ? field(json_array_get(rows, PAGE_SIZE - 1), "id")
                                                  : NULL));
}

int handle_get_volume(Call *call) {
        auto_json json_t *row = NULL;

        int r = volume_load(&call->caller, &call->id, &row);
        if (r >= 0)
                r = token_issue(&call->caller, TOKEN_VOLUME, row);
        return r < 0 ? r : call_reply(call, render_volume(row));
}

int handle_rotate_volume_token(Call *call) {
        int r = volume_rotate_tokens(&call->caller, &call->id);

        return r < 0 ? r : handle_get_volume(call);
}

int handle_grow_volume(Call *call) {
        Uuid operation;

        int r = require_size(call);
        if (r >= 0)
                r = volume_grow(&call->caller, &call->id, wanted_mib(call->body), &operation);
        return r < 0 ? r : reply_with_operation(call, &operation);
}

int handle_delete_volume(Call *call) {
        Uuid operation;

        int r = volume_delete(&call->caller, &call->id, &operation);
        return r < 0 ? r : reply_with_operation(call, &operation);
}
