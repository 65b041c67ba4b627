/* files.c: the routes on a guest's files. What its agent says is rebuilt field by field. */

#include <limits.h>

#include "api/native/guest/handlers.h"
#include "api/native/routes.h"
#include "api/transfer/files.h"
#include "lib/service/guest/files.h"
#include "lib/service/idempotency.h"
#include "lib/task/offload.h"

#define LISTED_MAX 10000
#define WRITE_MAX (16 * MIB)
#define BATCH_MAX (3 * MIB)

/* The agent's arguments for a path. Consumes the rest. */
static int arguments_for(Call *call, const json_t *holder, const char *name, json_t *rest, json_t **ret) {
        *ret = json_merge(
                json_pack("{sO sO*}", "path", field(holder, name), "user", field(call->body, "user")), rest);
        return guest_check_path(&call->caller, name, field_text(holder, name));
}

static int call_on_path(Call *call, const char *verb, const char *name, json_t *rest, json_t **ret) {
        auto_json json_t *arguments = NULL;

        int r = arguments_for(call, call->body, name, rest, &arguments);
        return r < 0 ? r : files_call(&call->caller, &call->sandbox, verb, TAKE_PTR(arguments), ret);
}

static json_t *render_entry(const json_t *entry) {
        const char *type = field_text(entry, "type");

        /* clang-format off */
return json_pack("{ss ss ss sI sI so sI sI ss? sI}",
        "path", field_text_or(entry, "path", ""),
        "name", entry_name(entry),
        "file_type", STR_IN_SET(type, "file", "directory", "symlink") ? type : "other",
        "size_bytes", (json_int_t) field_int(entry, "size"),
        "mode", (json_int_t) field_int(entry, "mode"),
        "modified_at", guest_time(entry, "modified_usec"),
        "owner_uid", (json_int_t) field_int(entry, "uid"),
        "owner_gid", (json_int_t) field_int(entry, "gid"),
        "symlink_target", field_text(entry, "target"),
        "link_count", (json_int_t) field_int(entry, "links"));
        /* clang-format on */
}

int handle_stat_file(Call *call) {
        auto_json json_t *reply = NULL;

        int r = call_on_path(call, "stat", "path", json_object(), &reply);
        return r < 0 ? r : call_reply(call, json_pack("{so}", "entry", render_entry(field(reply, "entry"))));
}

static int add_entry(const json_t *entry, void *entries) {
        if (json_array_size(entries) == LISTED_MAX)
                return -E2BIG;
        return json_array_append_new(entries, render_entry(entry)) < 0 ? -ENOMEM : 0;
}

int handle_list_files(Call *call) {
        auto_json json_t *arguments = NULL, *entries = json_array();
        auto_channel Channel channel = CHANNEL_INIT;

        int r = arguments_for(call, call->body, "path",
                              json_pack("{sI si}", "depth", (json_int_t) field_int_or(call->body, "depth", 1),
                                        "max_entries", LISTED_MAX),
                              &arguments);
        if (r >= 0)
                r = guest_list_directory(&channel, &call->caller, &call->sandbox, TAKE_PTR(arguments),
                                         add_entry, entries);
        if (r == -E2BIG || field_is(channel.call.reply, "error", "too_many_entries"))
                return fail(&call->caller.fault, FAULT_INVALID,
                            "there are more than %d entries; list less, or download the directory as tar",
                            LISTED_MAX);
        return r < 0 ? r : call_reply(call, json_pack("{sO}", "entries", entries));
}

int handle_read_file(Call *call) {
        auto_json json_t *arguments = NULL;

        int r = arguments_for(call, call->body, "path", json_pick(call->body, "offset", "length"),
                              &arguments);
        return r < 0 ? r
                     : files_download(&call->caller, &call->sandbox, "read", TAKE_PTR(arguments), call->http,
                                      "application/octet-stream");
}

int run_once(Call *call, int (*work)(Call *call, json_t **ret_answer)) {
        auto_json json_t *answer = NULL;
        auto_key_claim KeyClaim held = {};
        Caller *caller = &call->caller;

        int r = sandbox_require(caller, &call->sandbox);
        if (r >= 0)
                r = idempotency_begin(caller, &held, &answer);
        if (r < 0)
                return r;
        if (answer)
                return call_reply(call, TAKE_PTR(answer));

        r = work(call, &answer);
        if (r < 0) {
                idempotency_give_back(caller, &held);
                return r;
        }

        /* The client does not wait for the answer to be stored. A repeat of its request does. */
        r = call_reply(call, json_incref(answer));
        idempotency_keep_answer(caller, &held, answer);
        return r;
}

static int decode(Call *call, const json_t *entry, Buffer *out) {
        const json_t *text = field(entry, "data_base64");

        out->size = 0;
        if (offload_base64_decode(json_string_value(text), json_string_length(text), out) < 0)
                return fail_field(&call->caller.fault, FAULT_INVALID, "data_base64",
                                  "data_base64 must be standard, padded base64");
        return guest_check_path(&call->caller, "path", field_text(entry, "path"));
}

static int write_entry(Call *call, const json_t *entry, const Buffer *data) {
        auto_json json_t *arguments = NULL;

        int r = arguments_for(
                call, entry, "path",
                json_merge(json_pick(entry, "append", "mode"), json_pick(call->body, "parents")), &arguments);
        return r < 0 ? r : guest_write_file(&call->caller, &call->sandbox, TAKE_PTR(arguments), data);
}

static int write_file(Call *call, json_t **ret_answer) {
        auto_buffer Buffer data = {};

        int r = decode(call, call->body, &data);
        if (r >= 0 && data.size > WRITE_MAX)
                return fail_field(&call->caller.fault, FAULT_INVALID, "data_base64",
                                  "the data is over 16 MiB; PUT files:upload takes any size");
        *ret_answer = json_pack("{sI}", "bytes_written", (json_int_t) data.size);
        return r < 0 ? r : write_entry(call, call->body, &data);
}

int handle_write_file(Call *call) {
        return run_once(call, write_file);
}

static int check_batch(Call *call) {
        auto_buffer Buffer data = {};
        size_t total = 0;

        for_each_item(entry, field(call->body, "entries")) {
                int r = decode(call, entry, &data);
                if (r < 0)
                        return r;
                if (field_bool(entry, "append") && field_bool(call->body, "parents"))
                        return fail_field(&call->caller.fault, FAULT_INVALID, "parents",
                                          "parents cannot go with an append");
                total += data.size + strlen(field_text(entry, "path"));
        }
        return total > BATCH_MAX
                       ? fail_field(&call->caller.fault, FAULT_INVALID, "entries",
                                    "the entries have over 3 MiB of data and paths; upload a tar instead")
                       : 0;
}

static int write_batch(Call *call, json_t **ret_answer) {
        const json_t *entries = field(call->body, "entries");
        auto_buffer Buffer data = {};
        size_t done = 0;

        int r = check_batch(call);
        for (; r >= 0 && done < json_array_size(entries); done += r >= 0) {
                r = decode(call, json_array_get(entries, done), &data);
                if (r >= 0)
                        r = write_entry(call, json_array_get(entries, done), &data);
        }
        if (r < 0 && done > 0)
                fault_add_detail(&call->caller.fault, "files_written", FORMAT("%zu", done));
        *ret_answer = json_pack("{sI}", "files_written", (json_int_t) done);
        return r;
}

int handle_write_files(Call *call) {
        return run_once(call, write_batch);
}

static int change_names(Call *call, json_t **ret_answer) {
        const char *verb = strrchr(call->route->path, ':') + 1;
        const json_t *body = call->body;

        *ret_answer = json_pack("{sb}", "ok", true);
        if (streq(verb, "mkdir"))
                return call_on_path(call, verb, "path",
                                    json_pack("{sb}", "parents", !json_is_false(field(body, "parents"))),
                                    NULL);
        if (streq(verb, "remove"))
                return call_on_path(call, verb, "path", json_pick(body, "recursive"), NULL);

        int r = guest_check_path(&call->caller, "new_path", field_text(body, "new_path"));
        return r < 0 ? r : call_on_path(call, verb, "old_path", json_pick(body, "new_path"), NULL);
}

int handle_change_names(Call *call) {
        return run_once(call, change_names);
}

/* Returns 1 if the format is tar. */
static int take_query(Call *call, json_t **ret_arguments) {
        const char *path = http_query(call->http, "path"), *format = http_query(call->http, "format"),
                   *mode = http_query(call->http, "mode");
        Fault *fault = &call->caller.fault;

        if (format && !STR_IN_SET(format, "raw", "tar"))
                return fail_field(fault, FAULT_INVALID, "format", "format must be raw or tar");
        if (mode && !text_is_made_of(mode, "01234567", 1, 4))
                return fail_field(fault, FAULT_INVALID, "mode", "mode must be octal, such as 755");

        *ret_arguments =
                json_pack("{ss ss* so* sb}", "path", path, "user", http_query(call->http, "user"), "mode",
                          mode ? json_integer(strtol(mode, NULL, 8)) : NULL, "parents", true);
        if (!*ret_arguments || !path[0] || strlen(path) > PATH_MAX)
                return fail_field(fault, FAULT_INVALID, "path",
                                  "the query needs a path of 1 to %d bytes of UTF-8", PATH_MAX);
        return guest_check_path(&call->caller, "path", path) < 0 ? FAULTED : streq(format, "tar");
}

int handle_upload(Call *call) {
        auto_channel Channel channel = CHANNEL_INIT;
        auto_json json_t *arguments = NULL;

        int r = take_query(call, &arguments);
        if (r >= 0)
                r = channel_open(&channel, &call->caller, &call->sandbox, r > 0 ? "unpack" : "write",
                                 TAKE_PTR(arguments));
        if (r >= 0)
                r = files_upload(&channel, call->http);
        return r < 0 ? r : call_reply_ok(call);
}

int handle_download(Call *call) {
        auto_json json_t *arguments = NULL;

        int r = take_query(call, &arguments);
        if (r < 0)
                return r;
        if (r == 0)
                return files_serve(&call->caller, &call->sandbox, TAKE_PTR(arguments), call->http);
        return files_download(&call->caller, &call->sandbox, "pack", TAKE_PTR(arguments), call->http,
                              "application/x-tar");
}
