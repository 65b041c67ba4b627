/* volumes.c: the routes on volumes and their contents. */
#include "lib/service/volume/volumes.h"

#include "api/e2b/envd/handlers.h"
#include "api/e2b/sandbox/handlers.h"
#include "api/transfer/files.h"
#include "lib/base/text.h"
#include "lib/service/access/tokens.h"
#include "lib/service/volume/contents.h"

static json_t *render_volume(const json_t *row) {
        return json_pack("{sO ss}", "volumeID", field(row, "id"), "name",
                         field_text_or(row, "name", field_text(row, "id")));
}

static int reply_with_token(Call *call, json_t *row) {
        int r = token_issue(&call->caller, TOKEN_VOLUME, row);

        return r < 0 ? r : e2b_reply(call, json_merge(render_volume(row), json_pick(row, "token")));
}

static int take_id(Call *call, Uuid *ret) {
        return uuid_parse(call->name, ret) < 0
                       ? fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such volume")
                       : 0;
}

int e2b_create_volume(Call *call) {
        auto_json json_t *row = NULL;

        int r = volume_create(&call->caller, field_text(call->body, "name"), VOLUME_MIB_DEFAULT, &row);
        return r < 0 ? r : reply_with_token(call, row);
}

int e2b_list_volumes(Call *call) {
        auto_json json_t *rows = NULL, *volumes = json_array();

        int r = volumes_list(&call->caller, NULL, 0, &rows);
        for_each_item(row, rows)
                json_array_append_new(volumes, render_volume(row));
        return r < 0 ? r : e2b_reply(call, TAKE_PTR(volumes));
}

int e2b_get_volume(Call *call) {
        auto_json json_t *row = NULL;
        Uuid id;

        int r = take_id(call, &id);
        if (r >= 0)
                r = volume_load(&call->caller, &id, &row);
        return r < 0 ? r : reply_with_token(call, row);
}

int e2b_delete_volume(Call *call) {
        Uuid id, operation;

        int r = take_id(call, &id);
        if (r >= 0)
                r = volume_delete(&call->caller, &id, &operation);
        return r < 0 ? r : e2b_reply_empty(call);
}

int e2b_authenticate_volume(Call *call) {
        Uuid id;

        int r = take_id(call, &id);
        return r < 0 ? r : volume_authenticate(&call->caller, &id, http_bearer_token(call->http));
}

typedef struct Visit {
        VolumeAccess access;
        Channel channel;
        json_t *arguments;
} Visit;

static void visit_done(Visit *visit) {
        channel_done(&visit->channel);
        volume_close(&visit->access);
        json_decref(visit->arguments);
}

#define VISIT(name) auto_cleanup(visit_done) Visit name = { .channel = CHANNEL_INIT }

static int take_ownership(Call *call, json_t *arguments) {
        static const char *const names[] = { "uid", "gid", "mode" };

        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                int64_t value = field_int_or(call->body, names[i], -1);

                if (e2b_query_number(call, names[i], 0, UINT32_MAX - 1, &value) < 0)
                        return FAULTED;
                if (value >= 0)
                        json_object_set_new(arguments, names[i],
                                            json_integer(streq(names[i], "mode") ? value & 07777 : value));
        }
        return 0;
}

/* Leaves the agent's arguments in the visit. Consumes the rest of them. */
static int open_volume(Call *call, Visit *visit, json_t *rest) {
        const char *path = http_query(call->http, "path");
        bool writes = !streq(call->route->method, "GET");
        Uuid id;

        visit->arguments = rest;
        int r = take_id(call, &id);
        if (r >= 0)
                r = e2b_check_path(call, path);
        if (r >= 0)
                r = take_ownership(call, rest);
        if (r >= 0)
                r = volume_open(&visit->access, &call->caller, &id, writes);
        return r < 0 ? r
                     : json_object_update_new(rest, json_pack("{ss si sb}", "path", path, "volume",
                                                              visit->access.slot, "sync", writes));
}

static int ask(Call *call, Visit *visit, const char *name, json_t *rest) {
        int r = open_volume(call, visit, rest);

        return r < 0 ? r
                     : channel_open(&visit->channel, &call->caller, &visit->access.sandbox, name,
                                    json_incref(visit->arguments));
}

static json_t *render_entry(const json_t *entry) {
        const char *type = field_text(entry, "type");

        /* clang-format off */
return json_pack("{ss ss ss sI sI sI sI so so so ss*}",
        "name", entry_name(entry),
        "type", STR_IN_SET(type, "file", "directory", "symlink") ? type : "unknown",
        "path", field_text_or(entry, "path", ""),
        "size", (json_int_t) field_int(entry, "size"),
        "mode", (json_int_t) field_int(entry, "mode"),
        "uid", (json_int_t) field_int(entry, "uid"),
        "gid", (json_int_t) field_int(entry, "gid"),
        "atime", guest_time(entry, "accessed_usec"),
        "mtime", guest_time(entry, "modified_usec"),
        "ctime", guest_time(entry, "changed_usec"),
        "target", field_text(entry, "target"));
        /* clang-format on */
}

static int reply_with_entry(Call *call, const Visit *visit, int result) {
        return result < 0 ? result : e2b_reply(call, render_entry(field(visit->channel.call.reply, "entry")));
}

/* The SDKs spell it in either case. */
static bool is_forced(const Call *call) {
        return STR_IN_SET(http_query(call->http, "force"), "true", "True", "1");
}

/* What the API makes belongs to the account that sandboxes run as, unless the request says otherwise. */
static json_t *with_default_owner(json_t *rest) {
        return json_merge(json_pack("{si si}", "uid", 1000, "gid", 1000), rest);
}

int e2b_stat_in_volume(Call *call) {
        VISIT(visit);

        return reply_with_entry(
                call, &visit,
                ask(call, &visit, streq(call->route->method, "GET") ? "stat" : "change", json_object()));
}

int e2b_remove_in_volume(Call *call) {
        VISIT(visit);

        int r = ask(call, &visit, "remove", json_pack("{sb}", "recursive", true));
        if (r >= 0 && field_bool(visit.channel.call.reply, "missing"))
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such path");
        return r < 0 ? r : e2b_reply_empty(call);
}

static int add_entry(const json_t *entry, void *entries) {
        return json_array_append_new(entries, render_entry(entry)) < 0 ? -ENOMEM : 0;
}

int e2b_list_in_volume(Call *call) {
        auto_json json_t *entries = json_array();
        int64_t depth = 1;
        VISIT(visit);

        int r = e2b_query_number(call, "depth", 0, INT32_MAX, &depth);
        if (r >= 0)
                r = ask(call, &visit, "list_directory", json_pack("{sI}", "depth", (json_int_t) depth));
        if (r >= 0)
                r = channel_each_item(&visit.channel, add_entry, entries);
        return r < 0 ? r : e2b_reply(call, TAKE_PTR(entries));
}

int e2b_make_directory_in_volume(Call *call) {
        VISIT(visit);

        int r = ask(call, &visit, "mkdir", with_default_owner(json_pack("{sb}", "parents", is_forced(call))));
        if (r >= 0 && !is_forced(call) && field_bool(visit.channel.call.reply, "existed"))
                return fail(&call->caller.fault, FAULT_CONFLICT, "the directory exists already");
        return reply_with_entry(call, &visit, r);
}

int e2b_read_in_volume(Call *call) {
        VISIT(visit);

        int r = open_volume(call, &visit, json_object());
        return r < 0 ? r
                     : files_serve(&call->caller, &visit.access.sandbox, json_incref(visit.arguments),
                                   call->http);
}

int e2b_write_in_volume(Call *call) {
        VISIT(visit);

        int r = ask(call, &visit, "write",
                    with_default_owner(json_pack("{sb sb}", "parents", true, "exclusive", !is_forced(call))));
        return reply_with_entry(call, &visit, r < 0 ? r : files_upload(&visit.channel, call->http));
}
