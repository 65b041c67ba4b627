/* logs.c: words the rows of a timeline as E2B's log entries. A command gives one when it starts and one when
 * it ends, since a client that follows the log never reads a line twice. */
#include "api/e2b/logs.h"

#include "lib/service/activity/timeline.h"

#define LIMIT_MAX 1000
#define SEARCH_MAX 256
#define REPLY_SIZE_MAX (4 * MIB)

static const char *const levels[] = { "debug", "info", "warn", "error" };
enum {
        LEVEL_INFO = 1,
        LEVEL_WARN
};

typedef struct Log {
        json_t *entries;
        int64_t limit;
        size_t size, least_level;
        const char *search;
} Log;

static void log_done(Log *log) {
        json_decref(log->entries);
}

/* The outcome of a command or a cell belongs to the entry for its end, unless it has none. */
static bool shows_outcome(const json_t *row) {
        return field(row, "outcome") && !field_is(row, "outcome", "running") &&
               (field_bool(row, "is_end") || !field(row, "ended_at") ||
                !STR_IN_SET(field_text(row, "kind"), "command", "terminal", "cell"));
}

static size_t level_of(const json_t *row) {
        return shows_outcome(row) && STR_IN_SET(field_text(row, "outcome"), "refused", "denied", "failed",
                                                "lost", "unknown")
                       ? LEVEL_WARN
                       : LEVEL_INFO;
}

static json_t *render_message(const json_t *row) {
        const char *subject = field_text(row, "subject");
        const char *outcome = !shows_outcome(row)       ? ""
                              : field(row, "exit_code") ? FORMAT(" (%s %d)", field_text(row, "outcome"),
                                                                 (int) field_int(row, "exit_code"))
                                                        : FORMAT(" (%s)", field_text(row, "outcome"));

        return json_sprintf("%s %s%s%s%s", field_text(row, "kind"),
                            field_bool(row, "is_end") ? "end" : field_text(row, "action"), outcome,
                            subject ? ": " : "", subject ?: "");
}

/* E2B's CLI filters by "logger", and takes only text in the fields. */
static json_t *render_fields(const json_t *row) {
        const char *kind = field_text(row, "kind");
        auto_json json_t *all = json_merge(json_copy(field(row, "details")),
                                           json_pick(row, "key_id", "key_name", "request_id"));
        json_t *fields = json_object(), *value;
        const char *name;

        json_object_foreach(all, name, value) {
                auto_free char *dump =
                        json_is_string(value) ? NULL : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

                if (!json_is_null(value))
                        json_object_set_new(fields, name, dump ? json_string(dump) : json_incref(value));
        }
        json_object_set_new(fields, "logger",
                            json_string(STR_IN_SET(kind, "command", "signal") ? "process"
                                        : streq(kind, "file")                 ? "filesystem"
                                                                              : kind));
        return fields;
}

/* Returns 1 when the log is full. */
static int add_entry(const json_t *row, void *userdata) {
        auto_json json_t *message = render_message(row);
        Log *log = userdata;

        if ((int64_t) json_array_size(log->entries) >= log->limit || log->size > REPLY_SIZE_MAX)
                return 1;
        if (!message)
                return -ENOMEM;
        if (level_of(row) < log->least_level || !strstr(json_string_value(message), log->search ?: ""))
                return 0;

        json_t *entry = json_pack("{sO ss sO so}", "timestamp", field(row, "time"), "level",
                                  levels[level_of(row)], "message", message, "fields", render_fields(row));
        log->size += json_dumpb(entry, NULL, 0, JSON_COMPACT);
        return json_array_append_new(log->entries, entry) < 0 ? -ENOMEM : 0;
}

/* start is the name of the parameter that has the time to read from, in milliseconds. */
static int read_log(Call *call, const char *start, bool newest_first, Log *log) {
        TimelineQuery query = { call->sandbox, .newest_first = newest_first, .with_ends = true };
        int64_t milliseconds = -1;

        log->entries = json_array();
        log->limit = LIMIT_MAX;
        int r = e2b_query_number(call, start, 0, LATEST_TIME / MSEC, &milliseconds);
        if (r >= 0)
                r = e2b_query_number(call, "limit", 0, INT32_MAX, &log->limit);
        if (r >= 0)
                r = timeline_open(&call->caller, &query);
        if (r < 0)
                return r;

        log->limit = MIN(log->limit, LIMIT_MAX);
        if (milliseconds >= 0)
                query.from.time = timestamp_format(milliseconds * MSEC + (newest_first ? MSEC - 1 : 0));
        r = timeline_each(&call->caller, &query, add_entry, log);
        return MIN(r, 0);
}

/* The older route also gives each entry as a line of JSON, which is what the CLI reads. */
static json_t *render_line(const json_t *entry) {
        auto_json json_t *line =
                json_merge(json_copy(field(entry, "fields")), json_pick(entry, "level", "message"));

        json_object_del(line, "timestamp");
        auto_free char *text = json_dumps(line, JSON_COMPACT);
        return json_pack("{sO ss}", "timestamp", field(entry, "timestamp"), "line", text);
}

int e2b_get_logs(Call *call) {
        auto_json json_t *lines = json_array();
        auto_cleanup(log_done) Log log = {};

        int r = read_log(call, "start", false, &log);
        for_each_item(entry, log.entries)
                if (r >= 0 && json_array_append_new(lines, render_line(entry)) < 0)
                        r = -ENOMEM;
        return r < 0 ? r : e2b_reply(call, json_pack("{sO sO}", "logs", lines, "logEntries", log.entries));
}

int e2b_get_log_entries(Call *call) {
        const char *direction = http_query(call->http, "direction") ?: "forward",
                   *level = http_query(call->http, "level") ?: levels[0];
        auto_cleanup(log_done) Log log = { .search = http_query(call->http, "search") };
        Fault *fault = &call->caller.fault;

        while (log.least_level < ELEMENTSOF(levels) && !streq(level, levels[log.least_level]))
                log.least_level++;
        if (log.least_level == ELEMENTSOF(levels))
                return fail(fault, FAULT_INVALID, "level must be debug, info, warn or error");
        if (!STR_IN_SET(direction, "forward", "backward"))
                return fail(fault, FAULT_INVALID, "direction must be forward or backward");
        if (log.search && strlen(log.search) > SEARCH_MAX)
                return fail(fault, FAULT_INVALID, "search must be at most %d bytes", SEARCH_MAX);

        int r = read_log(call, "cursor", streq(direction, "backward"), &log);
        return r < 0 ? r : e2b_reply(call, json_pack("{sO}", "logs", log.entries));
}
