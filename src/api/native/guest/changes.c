/* changes.c: which files have changed. The guest keeps the record, so it lasts through a suspend. */
#include <inttypes.h>

#include "api/native/guest/handlers.h"
#include "api/transfer/files.h"
#include "lib/service/guest/files.h"

#define RECORDER_ID "changes"

static int enable(Call *call, json_t **ret_answer) {
        const json_t *body = call->body;
        auto_json json_t *reply = NULL;
        auto_json json_t *roots = json_array_size(field(body, "roots")) > 0
                                          ? json_incref(field(body, "roots"))
                                          : json_pack("[ss]", "~", "/tmp");
        auto_json json_t *excluded =
                json_is_false(field(body, "use_default_excludes"))
                        ? json_array()
                        : json_pack("[sssss]", ".git", "node_modules", "__pycache__", ".cache", ".venv");

        if (json_is_false(field(body, "enabled")))
                return fail_field(&call->caller.fault, FAULT_INVALID, "enabled",
                                  "enabled must be true; files:changes_disable ends it");
        for_each_text(root, roots)
                if (guest_check_path(&call->caller, "roots", root) < 0)
                        return FAULTED;

        json_array_extend(excluded, field(body, "exclude_globs"));
        int r = files_call(&call->caller, &call->sandbox, "record",
                           json_pack("{ss ss sO* sO sb sO* sO}", "id", RECORDER_ID, "path", "", "user",
                                     field(body, "user"), "roots", roots, "recursive", true, "include",
                                     field(body, "include_globs"), "exclude", excluded),
                           &reply);
        *ret_answer = json_pack("{sb so}", "monitoring_enabled", true, "observed_since",
                                guest_time(reply, "started_usec"));
        return r;
}

int handle_enable_changes(Call *call) {
        return run_once(call, enable);
}

static bool was_not_enabled(Call *call) {
        return streq(fault_detail(&call->caller.fault, "reason"), "no_such_watcher");
}

static int disable(Call *call, json_t **ret_answer) {
        int r = guest_ask(&call->caller, &call->sandbox, "stop_recording",
                          json_pack("{ss}", "id", RECORDER_ID), NULL);

        *ret_answer = json_pack("{sb sn}", "monitoring_enabled", false, "observed_since");
        return was_not_enabled(call) ? 0 : r;
}

int handle_disable_changes(Call *call) {
        return run_once(call, disable);
}

static int add_event(const json_t *event, void *files) {
        const char *root = field_text_or(event, "root", ""), *path = field_text_or(event, "path", ""),
                   *kind = field_text_or(event, "kind", "unknown");
        auto_json json_t *key = json_sprintf("%s/%s", root, path);

        if (key && !field(files, json_string_value(key)))
                json_object_set_new(files, json_string_value(key),
                                    json_pack("{ss ss s[]}", "path", path, "root", root, "kinds"));

        json_t *file = key ? field(files, json_string_value(key)) : NULL;
        if (!array_has_text(field(file, "kinds"), kind) &&
            STR_IN_SET(kind, "created", "modified", "removed", "renamed", "chmod"))
                json_array_append_new(field(file, "kinds"), json_string(kind));
        return json_object_set_new(file, "last_modified_at", guest_time(event, "time_usec")) < 0 ? -ENOMEM
                                                                                                 : 0;
}

/* A cursor is the time that the record began, and the number of an event in it. */
typedef struct Question {
        int64_t started, after;
        usec_t since;
} Question;

static int take_question(Call *call, Question *ret) {
        const char *cursor = field_text(call->body, "cursor"), *since = field_text(call->body, "since");
        size_t length = cursor ? strcspn(cursor, "-") : 0;
        int64_t window = field_int(call->body, "window_seconds");
        Fault *fault = &call->caller.fault;

        *ret = (Question) { .since = window > 0 ? wall_clock() - window * SEC : 0 };
        if ((cursor != NULL) + (since != NULL) + (window > 0) > 1)
                return fail(fault, FAULT_INVALID, "give at most one of window_seconds, since and cursor");
        if (since && timestamp_parse(since, &ret->since) < 0)
                return fail_field(fault, FAULT_INVALID, "since",
                                  "since must be a time such as 2030-01-02T03:04:05Z");
        if (cursor && (!cursor[length] ||
                       parse_decimal(FORMAT("%.*s", (int) length, cursor), INT64_MAX, &ret->started) < 0 ||
                       parse_decimal(cursor + length + 1, INT64_MAX, &ret->after) < 0))
                return fail_field(fault, FAULT_INVALID, "cursor",
                                  "cursor must be one that files:modified gave");
        return 0;
}

static int ask(Call *call, const Question *question, json_t *files, json_t **reply) {
        auto_channel Channel channel = CHANNEL_INIT;

        int r = channel_open(&channel, &call->caller, &call->sandbox, "recorded",
                             json_pack("{ss sI sI}", "id", RECORDER_ID, "after", (json_int_t) question->after,
                                       "since_usec", (json_int_t) question->since));
        json_object_clear(files);
        if (r >= 0)
                r = channel_each_item(&channel, add_event, files);
        json_decref(*reply);
        *reply = TAKE_PTR(channel.call.reply);
        return r;
}

int handle_list_changes(Call *call) {
        auto_json json_t *reply = NULL, *files = json_object(), *list = json_array();
        Question question;

        int r = take_question(call, &question);
        if (r >= 0)
                r = ask(call, &question, files, &reply);

        bool is_stale =
                r >= 0 && question.started > 0 && question.started != field_int(reply, "started_usec");
        if (is_stale)
                r = ask(call, &(Question) {}, files, &reply);
        if (was_not_enabled(call))
                return call_reply(call, json_pack("{s[] sn sn sn sb sb}", "files", "observed_since",
                                                  "retained_since", "cursor", "monitoring_enabled", false,
                                                  "overflowed", false));
        if (r < 0)
                return r;

        for (void *next = json_object_iter(files); next; next = json_object_iter_next(files, next))
                json_array_append(list, json_object_iter_value(next));

        usec_t lost_until = field_int(reply, "lost_until_usec");
        bool has_lost = question.started > 0 && field_int(reply, "dropped") > 0
                                ? question.after < field_int(reply, "dropped")
                                : lost_until > question.since;
        /* clang-format off */
return call_reply(call, json_pack("{sO so so so sb sb}",
        "files", list,
        "observed_since", guest_time(reply, "started_usec"),
        "retained_since", guest_time(reply, lost_until > 0 ? "lost_until_usec" : "started_usec"),
        "cursor", json_sprintf("%" PRId64 "-%" PRId64, field_int(reply, "started_usec"), field_int(reply, "last")),
        "monitoring_enabled", true,
        "overflowed", is_stale || has_lost));
        /* clang-format on */
}
