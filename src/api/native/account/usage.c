/* usage.c: what organizations have used, by the hour, the day or the month. */
#include "api/native/handlers.h"
#include "api/native/page.h"

#define DATE_LENGTH 10

/* A date is its midnight in UTC. Empty if the query has none. */
static int take_time(Call *call, const char *name, Timestamp *ret) {
        const char *text = http_query(call->http, name);
        usec_t time;

        *ret = (Timestamp) {};
        if (!text)
                return 0;
        if (timestamp_parse(strlen(text) == DATE_LENGTH ? FORMAT("%sT00:00:00Z", text) : text, &time) < 0 ||
            time < 0 || time % HOUR != 0)
                return fail_field(
                        &call->caller.fault, FAULT_INVALID, name,
                        "%s must be a date such as 2030-01-31, or a whole hour such as 2030-01-31T09:00:00Z",
                        name);
        *ret = timestamp_format(time);
        return 0;
}

static json_t *render_usage(const json_t *row) {
        return json_merge(
                json_pack("{so}", "organization_id", id_to_json("org_", field_text(row, "organization_id"))),
                json_pick(row, "organization_name", "start", "end", "vcpu_seconds", "memory_mib_seconds",
                          "storage_mib_seconds", "egress_bytes"));
}

int handle_list_usage(Call *call) {
        const char *interval = http_query(call->http, "interval");
        Caller *caller = &call->caller;
        Timestamp from, to;
        Page page;

        if (interval && !STR_IN_SET(interval, "hour", "day", "month"))
                return fail_field(&caller->fault, FAULT_INVALID, "interval",
                                  "interval must be hour, day or month");

        int r = page_begin(call, BY_NAME, &page);
        if (r >= 0)
                r = take_time(call, "from", &from);
        if (r >= 0)
                r = take_time(call, "to", &to);
        if (r >= 0 && !page.after)
                r = db_exec(caller->service->db, SQL("SELECT settle_changes(true)"));
        if (r < 0)
                return r;

        return page_reply(
                call, &page,
                SQL("SELECT * FROM (SELECT organization_id, organizations.name AS organization_name, start, "
                    " start + ('1 ' || $4::text)::interval AS end, "
                    " (to_char(start, 'YYYYMMDDHH24') || organization_id) COLLATE \"C\" AS name, "
                    " to_jsonb(round(sum(vcpu_seconds), 3)) AS vcpu_seconds, "
                    " to_jsonb(round(sum(memory_mib_seconds), 3)) AS memory_mib_seconds, "
                    " to_jsonb(round(sum(storage_mib_seconds), 3)) AS storage_mib_seconds, sum(egress_bytes)::bigint AS egress_bytes "
                    " FROM usage_hours JOIN organizations ON id = organization_id, date_trunc($4, hour) AS start "
                    " WHERE ($1::uuid IS NULL OR organization_id = $1) "
                    "  AND hour >= coalesce(nullif($2, '')::timestamptz, '-infinity') "
                    "  AND hour < coalesce(nullif($3, '')::timestamptz, 'infinity') "
                    " GROUP BY organization_id, organizations.name, start) AS records "
                    "WHERE name > coalesce($5, '') ORDER BY name LIMIT $6",
                    caller->manages_shared ? NULL : organization_of(caller), from.text, to.text,
                    interval ? interval : "day", page.after, page.limit + 1),
                render_usage);
}
