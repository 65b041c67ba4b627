/* filesystem.c: envd's filesystem.Filesystem service. What the agent says is rebuilt field by field. */
#include <inttypes.h>

#include "api/e2b/connect.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/handlers.h"
#include "api/transfer/files.h"
#include "lib/base/text.h"

static json_t *render_permissions(const json_t *entry) {
        char text[] = "-rwxrwxrwx";

        if (!field_is(entry, "type", "file"))
                text[0] = (char) (field_is(entry, "type", "directory") ? 'd'
                                  : field_is(entry, "type", "symlink") ? 'L'
                                                                       : '?');
        for (int bit = 0; bit < 9; bit++)
                if (!(field_int(entry, "mode") >> bit & 1))
                        text[9 - bit] = '-';
        return json_string(text);
}

json_t *e2b_render_metadata(const json_t *entry) {
        json_t *metadata = json_object_size(field(entry, "metadata")) > 0 ? json_object() : NULL, *value;
        const char *key;

        json_object_foreach(field(entry, "metadata"), key, value)
                if (json_is_string(value))
                        json_object_set(metadata, key, value);
        return metadata;
}

/* A link has the type and the mode of what it leads to. */
static json_t *render_entry(const json_t *entry) {
        bool is_link = field_is(entry, "type", "symlink");
        const json_t *real = is_link ? field(entry, "resolved") : entry;

        if (!entry)
                return NULL;
        /* clang-format off */
return json_pack("{ss ss ss so sI so ss ss so ss* so* so*}",
        "name", entry_name(entry),
        "path", field_text_or(entry, "path", ""),
        "type", field_is(real, "type", "directory") ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE",
        "size", json_sprintf("%" PRId64, field_int(entry, "size")),
        "mode", (json_int_t) (field_int(real, "mode") & 0777),
        "permissions", render_permissions(entry),
        "owner", field_text_or(entry, "owner", ""),
        "group", field_text_or(entry, "group", ""),
        "modifiedTime", guest_time(entry, "modified_usec"),
        "symlinkTarget", field_text_or(field(entry, "resolved"), "path", field_text(entry, "target")),
        "isSymlink", is_link ? json_true() : NULL,
        "metadata", e2b_render_metadata(entry));
        /* clang-format on */
}

static json_t *on_path(const Call *call, json_t *rest) {
        return envd_file_arguments(call, field_text_or(call->body, "path", ""), rest);
}

static int reply_with_entry(Call *call, const json_t *reply) {
        return e2b_reply(call, json_pack("{so*}", "entry", render_entry(field(reply, "entry"))));
}

/* Consumes the arguments. */
static int ask_for_entry(Call *call, const char *name, json_t *arguments) {
        auto_json json_t *reply = NULL;

        int r = files_call(&call->caller, &call->sandbox, name, arguments, &reply);
        return r < 0 ? r : reply_with_entry(call, reply);
}

int e2b_stat(Call *call) {
        return ask_for_entry(call, "stat", on_path(call, json_object()));
}

int e2b_make_directory(Call *call) {
        Fault *fault = &call->caller.fault;
        auto_json json_t *reply = NULL;

        int r = files_call(&call->caller, &call->sandbox, "mkdir",
                           on_path(call, json_pack("{sb}", "parents", true)), &reply);
        /* The SDKs take "exists" for success, but here it means that a file is in the directory's place. */
        if (r < 0 && streq(fault_detail(fault, "reason"), "exists"))
                fault->kind = FAULT_INVALID;
        if (r < 0)
                return r;

        if (field_bool(reply, "existed")) {
                fault_set(fault, FAULT_CONFLICT, "the directory exists already");
                fault_add_detail(fault, "reason", "exists");
                return FAULTED;
        }
        return reply_with_entry(call, reply);
}

int e2b_move(Call *call) {
        return ask_for_entry(
                call, "rename",
                envd_file_arguments(
                        call, field_text(call->body, "source"),
                        json_pack("{sO sb}", "new_path", field(call->body, "destination"), "parents", true)));
}

int e2b_remove(Call *call) {
        return ask_for_entry(call, "remove", on_path(call, json_pack("{sb}", "recursive", true)));
}

static int add_entry(const json_t *entry, void *entries) {
        return json_array_append_new(entries, render_entry(entry)) < 0 ? -ENOMEM : 0;
}

/* Consumes the arguments. */
static int reply_with_items(Call *call, const char *name, json_t *arguments, const char *key,
                            int (*add)(const json_t *item, void *items)) {
        auto_channel Channel channel = CHANNEL_INIT;
        auto_json json_t *items = json_array();

        int r = channel_open(&channel, &call->caller, &call->sandbox, name, arguments);
        if (r >= 0)
                r = channel_each_item(&channel, add, items);
        return r < 0 ? r : e2b_reply(call, json_pack("{sO}", key, items));
}

int e2b_list_directory(Call *call) {
        return reply_with_items(call, "list_directory",
                                on_path(call, json_pack("{sI}", "depth",
                                                        (json_int_t) MAX(field_int(call->body, "depth"), 1))),
                                "entries", add_entry);
}

/* NULL for an event that is not a change of a file. */
static json_t *render_change(const json_t *event) {
        static const char *const types[][2] = {
                { "created", "EVENT_TYPE_CREATE" }, { "modified", "EVENT_TYPE_WRITE" },
                { "removed", "EVENT_TYPE_REMOVE" }, { "renamed", "EVENT_TYPE_RENAME" },
                { "chmod", "EVENT_TYPE_CHMOD" },
        };

        for (size_t i = 0; i < ELEMENTSOF(types); i++)
                if (field_is(event, "kind", types[i][0]))
                        return json_pack("{ss ss so*}", "name", field_text_or(event, "path", ""), "type",
                                         types[i][1], "entry", render_entry(field(event, "entry")));
        return NULL;
}

static json_t *watch_options(const Call *call) {
        return json_pack("{sb sb}", "recursive", field_bool(call->body, "recursive"), "entries",
                         field_bool(call->body, "includeEntry"));
}

int e2b_watch_directory(Call *call) {
        auto_channel Channel channel = CHANNEL_INIT;
        Pulse pulse = pulse_begin(call, 0);

        int r = channel_open(&channel, &call->caller, &call->sandbox, "watch",
                             on_path(call, watch_options(call)));
        if (r >= 0)
                connect_send(call, json_pack("{s{}}", "start"));

        while (r >= 0 && (r = pulse_check(&pulse, call)) >= 0) {
                Frame frame;

                if (r > 0)
                        connect_send(call, json_pack("{s{}}", "keepalive"));
                r = http_stream_congested(call->http) ? channel_wait(&channel, 0, pulse_next(&pulse))
                                                      : channel_poll(&channel, pulse_next(&pulse), &frame);
                if (r <= 0) {
                        r = r == -ETIMEDOUT ? 0 : r;
                        continue;
                }

                json_t *change = render_change(channel.call.reply);
                if (!change)
                        return fail(&call->caller.fault, FAULT_RATE_LIMITED,
                                    "too much has changed at once, and events were lost; watch again");
                connect_send(call, json_pack("{so}", "filesystem", change));
        }
        return r;
}

/* The guest keeps the watchers, under a prefix that sets them apart from the native API's. */
static json_t *about_watcher(const char *id, json_t *rest) {
        return json_merge(json_pack("{ss+}", "id", "e2b-", id), rest);
}

int e2b_create_watcher(Call *call) {
        Uuid id = uuid_new();
        json_t *options = json_merge(watch_options(call),
                                     json_pack("{s[s]}", "roots", field_text_or(call->body, "path", "")));

        int r = files_call(&call->caller, &call->sandbox, "record",
                           about_watcher(id.text, on_path(call, options)), NULL);
        return r < 0 ? r : e2b_reply(call, json_pack("{ss}", "watcherId", id.text));
}

static int add_change(const json_t *event, void *events) {
        json_array_append_new(events, render_change(event));
        return 0;
}

int e2b_get_watcher_events(Call *call) {
        return reply_with_items(
                call, "recorded",
                about_watcher(field_text(call->body, "watcherId"), json_pack("{sb}", "consume", true)),
                "events", add_change);
}

int e2b_remove_watcher(Call *call) {
        int r = guest_ask(&call->caller, &call->sandbox, "stop_recording",
                          about_watcher(field_text(call->body, "watcherId"), json_object()), NULL);

        return r < 0 ? r : e2b_reply(call, json_object());
}
