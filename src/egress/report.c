/* report.c: checks what a gateway reports, stores it, and drops the oldest records of the network log. */
#include "egress/report.h"

#include "lib/base/metrics.h"
#include "lib/base/text.h"

#define RECORDS_PER_REPORT_MAX 2048
#define COUNT_MAX (INT64_C(1) << 40)

/* The limits apply to records of credential uses and to the other records separately, so that a flood of the
 * latter cannot push out the former. Between trims there may be a few more. */
#define RECORDS_PER_SANDBOX 5000
#define RECORDS_PER_ORGANIZATION 100000
#define TRIM_SANDBOX_EVERY 500
#define TRIM_ORGANIZATION_EVERY 10000

#define WITHOUT_WAITING_FOR_DISK "set_config('synchronous_commit', 'off', true)"

/* Copies only the known fields, each bounded and printable. NULL for a record that makes no sense. */
static json_t *sanitize_record(const json_t *given) {
        static const char *const texts[] = { "host",   "address", "reason",
                                             "method", "path",    "credential_reference_id" };
        const char *kind = field_text(given, "kind"), *decision = field_text(given, "decision");
        usec_t now = wall_clock();

        if (!STR_IN_SET(kind, "dns", "tcp", "udp", "tls", "http", "https", "credential") ||
            !STR_IN_SET(decision, "allowed", "denied", "failed"))
                return NULL;

        Timestamp time = timestamp_format(CLAMP(field_int(given, "time_usec"), now - HOUR, now));
        char *rule = FORMAT("%s", field_text_or(given, "rule", ""));
        text_make_printable(rule);

        json_t *record = json_pack(
                "{ss ss ss ss sI so*}", "time", time.text, "kind", kind, "decision", decision, "rule", rule,
                "count", (json_int_t) CLAMP(field_int(given, "count"), 1, COUNT_MAX), "port",
                field(given, "port") ? json_integer((uint16_t) field_int(given, "port")) : NULL);
        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                char *text = FORMAT("%s", field_text_or(given, texts[i], ""));

                text_make_printable(text);
                if (text[0])
                        json_object_set_new(record, texts[i], json_string(text));
        }
        return record;
}

#define TRIM(column)                                                                                         \
        "DELETE FROM network_log USING ("                                                                    \
        " SELECT class, (SELECT sequence FROM network_log WHERE " column " = $1 AND is_credential = class "  \
        "  ORDER BY sequence DESC OFFSET $2 LIMIT 1) AS newest_gone FROM unnest('{t,f}'::bool[]) AS class "  \
        " OFFSET 0) AS limits WHERE " column " = $1 AND is_credential = class AND sequence <= newest_gone"

/* There is one count for all organizations. The one whose report brings it to the threshold is trimmed, and
 * that is most likely the one that writes most. */
static int trim(Egress *egress, const char *sandbox, const char *organization, int64_t *since_trim) {
        int r = 0;

        if (*since_trim >= TRIM_SANDBOX_EVERY) {
                *since_trim = 0;
                r = db_exec(egress->db, SQL(TRIM("sandbox_id"), sandbox, RECORDS_PER_SANDBOX));
        }
        if (r >= 0 && egress->records_since_trim >= TRIM_ORGANIZATION_EVERY) {
                egress->records_since_trim = 0;
                r = db_exec(egress->db, SQL(TRIM("organization_id"), organization, RECORDS_PER_ORGANIZATION));
        }
        return r;
}

static int64_t counter(const json_t *report, const char *name) {
        return CLAMP(field_int(field(report, "counters"), name), 0, COUNT_MAX);
}

int report_store(Egress *egress, const char *sandbox, const char *organization, const json_t *report,
                 int64_t *since_trim) {
        auto_json json_t *records = json_array();

        for_each_item(given, field(report, "log"))
                if (json_array_size(records) < RECORDS_PER_REPORT_MAX)
                        json_array_append_new(records, sanitize_record(given));

        for_each_item(record, records)
                metric_count("space_egress_decisions_total",
                             FORMAT("kind=\"%s\",decision=\"%s\"", field_text(record, "kind"),
                                    field_text(record, "decision")),
                             field_int(record, "count"));
        metric_count("space_egress_bytes_total", "", counter(report, "bytes_forwarded"));

        int r = db_exec(
                egress->db,
                SQL("WITH sandbox AS (SELECT id, organization_id, generation FROM sandboxes WHERE id = $1), "
                    "logged AS (INSERT INTO network_log (sandbox_id, organization_id, is_credential, record) "
                    " SELECT id, organization_id, record->>'kind' = 'credential', record "
                    " FROM sandbox, jsonb_array_elements($2) WITH ORDINALITY AS given (record, place) "
                    " ORDER BY place) "
                    "INSERT INTO network_counters AS had "
                    "SELECT id, generation, $3, $4, $5, $6, $7 FROM sandbox "
                    "ON CONFLICT (sandbox_id) DO UPDATE SET generation = excluded.generation, "
                    " tcp_active_connections = $3, udp_active_mappings = $4, "
                    " tcp_total_connections = had.tcp_total_connections + $5, "
                    " tcp_denied_connections = had.tcp_denied_connections + $6, "
                    " bytes_forwarded = had.bytes_forwarded + $7 RETURNING " WITHOUT_WAITING_FOR_DISK,
                    sandbox, records, counter(report, "tcp_active_connections"),
                    counter(report, "udp_active_mappings"), counter(report, "tcp_total_connections"),
                    counter(report, "tcp_denied_connections"), counter(report, "bytes_forwarded")));

        *since_trim += (int64_t) json_array_size(records);
        egress->records_since_trim += (int64_t) json_array_size(records);
        return r < 0 ? r : trim(egress, sandbox, organization, since_trim);
}

int report_no_flows(Egress *egress, const char *sandbox) {
        return db_exec(egress->db,
                       SQL("UPDATE network_counters SET tcp_active_connections = 0, udp_active_mappings = 0 "
                           "WHERE sandbox_id = $1 RETURNING " WITHOUT_WAITING_FOR_DISK,
                           sandbox));
}
