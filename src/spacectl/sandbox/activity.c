/* activity.c: prints a sandbox's activity record, or passes on its export. It holds one line at a time. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define DELETED_PATH "/v1/deleted-sandboxes"

static bool has_name(const json_t *items, const char *name) {
        for_each_item(item, items)
                if (field_is(item, "name", name))
                        return true;
        return false;
}

/* A name is that of a sandbox that exists, or else of the last one that was deleted under it. */
static int resolve(Api *api, const char *name, Id *ret) {
        auto_json json_t *existing = NULL, *page = NULL;
        auto_free char *path = NULL;

        if (uuid_parse(startswith(name, sandboxes.id_prefix), &(Uuid) {}) >= 0)
                return api_resolve(api, &sandboxes, name, ret);

        int r = api_list(api, &sandboxes, &existing);
        if (r < 0 || has_name(existing, name))
                return r < 0 ? r : api_resolve(api, &sandboxes, name, ret);

        char *escaped = curl_easy_escape(NULL, name, 0);
        r = escaped ? asprintf(&path, DELETED_PATH "?limit=2&name=%s", escaped) : -1;
        curl_free(escaped);
        r = r < 0 ? report_oom() : api_get(api, path, &page);
        if (r < 0)
                return r;
        if (json_array_size(field(page, "data")) == 0)
                return report(-ENOENT,
                              "no sandbox is called '%s', and no deleted one has a record under that name",
                              name);
        if (json_array_size(field(page, "data")) > 1)
                notice("several deleted sandboxes had that name, and this is the newest; see 'spacectl api GET " DELETED_PATH
                       "'");
        return id_from_field(json_array_get(field(page, "data"), 0), "id", ret);
}

/* The details that say why an entry is as it is. The export has them all. */
static void print_remarks(const json_t *entry) {
        static const char *const names[] = {
                "new_path", "port",          "visibility",    "public",         "signal",
                "bytes",    "count",         "egress",        "network_policy", "allowOut",
                "denyOut",  "allow_domains", "profiles",      "rule",           "error",
                "reason",   "error_message", "omitted_bytes", "unreadable",
        };

        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                const json_t *value = field(field(entry, "details"), names[i]);
                auto_free char *dump = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

                if (dump && !streq(dump, "\"\"")) {
                        printf("  %s=", names[i]);
                        print_escaped(stdout, dump);
                }
        }
}

static void print_padded(const char *text, size_t width) {
        size_t used = print_escaped(stdout, text);

        printf("%*s", (int) (used < width ? width - used : 0) + 2, "");
}

/* Without an entry, it prints the titles. */
static void print_row(const json_t *entry) {
        const char *outcome = field_text_or(entry, "outcome", entry ? "-" : "OUTCOME");

        print_padded(entry ? FORMAT("%.23sZ", field_text_or(entry, "time", "")) : "TIME", 24);
        print_padded(field_text_or(entry, "key_name", field_text_or(entry, "key_id", entry ? "-" : "KEY")),
                     12);
        print_padded(field_text_or(entry, "kind", "KIND"), 9);
        print_padded(field(entry, "exit_code") ? FORMAT("%s %" PRId64, outcome, field_int(entry, "exit_code"))
                                               : outcome,
                     10);
        print_escaped(stdout, field_text_or(entry, "action", "WHAT"));
        if (field_text(entry, "subject")) {
                putchar(' ');
                print_escaped(stdout, field_text(entry, "subject"));
        }
        print_remarks(entry);
        putchar('\n');
}

/* Takes the whole lines that have arrived. The export's own forms are safe on a terminal as they are. */
static int print_lines(Buffer *received, bool as_they_are) {
        for (const char *end; (end = memchr(buffer_data(received), '\n', received->size));) {
                size_t length = (size_t) (end - buffer_data(received)) + 1;
                auto_json json_t *entry =
                        as_they_are ? NULL : json_loadb(buffer_data(received), length, 0, NULL);

                if (as_they_are)
                        fwrite(buffer_data(received), 1, length, stdout);
                else if (entry)
                        print_row(entry);
                else
                        return report(-EBADMSG, "the record has a line that is not JSON");
                buffer_consume(received, length);
        }
        return 0;
}

static int print_export(Api *api, const char *path, bool as_it_is) {
        auto_cleanup(transfer_done) Transfer transfer = {};

        int r = transfer_start(&transfer,
                               &(Request) { &api->management, "GET", path, api->token, .accept = "*/*" });
        while (r >= 0 && !transfer.ended && transfer.status == 0)
                transfer_pull(&transfer, -EBADF);
        if (r < 0)
                return r;
        if (transfer.status != 200) {
                auto_json json_t *answer = transfer_finish(&transfer);

                transfer_report(&transfer, &api->management, answer);
                return -EREMOTEIO;
        }

        if (!as_it_is)
                print_row(NULL);
        while ((r = print_lines(&transfer.received, as_it_is)) >= 0 && !transfer.ended)
                transfer_pull(&transfer, -EBADF);
        if (r >= 0 && transfer.result != CURLE_OK)
                return report(-ECONNABORTED, "the connection broke, so the record above is not whole");
        return r;
}

int command_activity(Api *api, const Options *options) {
        bool is_csv = options->value[OPTION_CSV], is_json = options->value[OPTION_JSON];
        Id id;

        if (is_csv && is_json)
                return report(-EINVAL, "give --csv or --json, not both");

        int r = resolve(api, options->arguments[0], &id);
        return r < 0 ? r
                     : print_export(
                               api,
                               FORMAT("%s/%s/activity.%s", sandboxes.path, id.text, is_csv ? "csv" : "jsonl"),
                               is_csv || is_json);
}
