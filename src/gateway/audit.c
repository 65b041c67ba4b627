/* audit.c: collects log records and counters for the next report. */
#include "gateway/audit.h"

#include "lib/base/text.h"

#define DETAILED_RECORDS_MAX 256

/* These keep allowed requests from pushing the refused ones out of a sandbox's log. */
#define REQUESTS_WITH_PATHS_MAX 512
#define REQUESTS_MAX 768
#define REQUEST_KEY_SIZE (HOST_NAME_SIZE + LOGGED_PATH_MAX + 64)

static json_t *describe(const Record *record, bool in_detail) {
        const Target *target = record->target;
        IpText address = ip_format(target->ip);

        if (!in_detail)
                return json_pack("{ss ss ss ss ss*}", "kind", record->kind, "decision", record->decision,
                                 "rule", record->credential ? record->rule : "various", "reason",
                                 "too many at once to list", "credential_reference_id", record->credential);

        /* The query is left out, because clients put their own secrets there. */
        char *path = FORMAT("%.*s", record->path ? (int) MIN(strcspn(record->path, "?"), LOGGED_PATH_MAX) : 0,
                            record->path ? record->path : "");
        char *reason = FORMAT("%s", record->reason ? record->reason : "");
        char *rule = FORMAT("%s", record->rule); /* A long one may have been cut within a character. */
        text_make_printable(rule);
        text_make_printable(path);
        text_make_printable(reason);

        /* clang-format off */
        return json_pack("{ss ss ss ss* ss* so* ss* ss* ss* ss*}",
                "kind", record->kind, "decision", record->decision, "rule", rule,
                "host", target->name[0] ? target->name : NULL,
                "address", target->port ? address.text : NULL,
                "port", target->port ? json_integer(target->port) : NULL,
                "reason", record->reason ? reason : NULL,
                "method", record->method ? FORMAT("%.32s", record->method) : NULL,
                "path", record->path ? path : NULL,
                "credential_reference_id", record->credential);
        /* clang-format on */
}

void audit(Gateway *gateway, const Record *record) {
        if (!gateway->records) {
                gateway->records = json_object();
                task_wake(gateway->control_task);
        }

        auto_json json_t *entry = describe(record, json_object_size(gateway->records) < DETAILED_RECORDS_MAX);
        auto_free char *key = json_dumps(entry, JSON_COMPACT);
        if (!key)
                return;

        json_t *known = field(gateway->records, key);
        if (!known) {
                json_object_set_new(entry, "time_usec", json_integer(wall_clock()));
                json_object_set(gateway->records, key, entry);
        }
        json_object_set_new(known ? known : entry, "count", json_integer(field_int(known, "count") + 1));
}

static bool is_logged(const Gateway *gateway, const Record *record, char key[REQUEST_KEY_SIZE]) {
        const char *path = record->path ?: "";
        const Target *target = record->target;

        text_format(key, REQUEST_KEY_SIZE, "%s %u %u %.32s %d %.*s", target->name,
                    target->name[0] ? 0 : target->ip, target->port, record->method, record->reason != NULL,
                    (int) MIN(strcspn(path, "?"), LOGGED_PATH_MAX), path);
        return json_object_get(gateway->requests_logged, key);
}

void audit_once(Gateway *gateway, Record record) {
        size_t count = json_object_size(gateway->requests_logged);
        char key[REQUEST_KEY_SIZE];

        if (count >= REQUESTS_MAX || is_logged(gateway, &record, key))
                return;
        if (count >= REQUESTS_WITH_PATHS_MAX) {
                record.path = NULL;
                if (is_logged(gateway, &record, key))
                        return;
        }

        gateway->requests_logged = gateway->requests_logged ?: json_object();
        if (json_object_set_new_nocheck(gateway->requests_logged, key, json_true()) >= 0)
                audit(gateway, &record);
}

bool audit_has_news(const Gateway *gateway, const Counters *reported) {
        return gateway->records || memcmp(&gateway->counters, reported, sizeof(*reported)) != 0;
}

json_t *audit_take(Gateway *gateway, Counters *reported) {
        if (!audit_has_news(gateway, reported))
                return NULL;

        auto_json json_t *records = TAKE_PTR(gateway->records);
        Counters now = gateway->counters;
        const char *key;
        json_t *entry;

        json_t *list = json_array();
        json_object_foreach(records, key, entry)
                json_array_append(list, entry);

        *reported = gateway->counters = (Counters) { now.tcp_active, now.udp_active, 0, 0, 0 };
        return json_pack("{so s{sI sI sI sI sI}}", "log", list, "counters", "tcp_active_connections",
                         (json_int_t) now.tcp_active, "udp_active_mappings", (json_int_t) now.udp_active,
                         "tcp_total_connections", (json_int_t) now.tcp_total, "tcp_denied_connections",
                         (json_int_t) now.tcp_denied, "bytes_forwarded", (json_int_t) now.bytes);
}
