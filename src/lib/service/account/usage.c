/* usage.c: sums the table usage_hours into records. */
#include "lib/service/account/usage.h"

static const char *time_or_null(usec_t time, Timestamp *buffer) {
        if (time == NEVER)
                return NULL;

        *buffer = timestamp_format(time);
        return buffer->text;
}

int usage_list(Caller *caller, const UsagePeriod *period, const PageRequest *request, PageRows *ret) {
        Timestamp from, to;

        /* The first page brings the hours up to date with what is still running. */
        int r = request->after ? 0 : db_exec(caller->service->db, SQL("SELECT settle_changes(true)"));
        if (r < 0)
                return r;

        return page_fetch(caller, request,
                          SQL("SELECT * FROM ("
                              " SELECT organization_id, organizations.name AS organization_name, start, "
                              "  start + ('1 ' || $4::text)::interval AS end, "
                              "  (to_char(start, 'YYYYMMDDHH24') || organization_id) COLLATE \"C\" AS name, "
                              "  to_jsonb(round(sum(vcpu_seconds), 3)) AS vcpu_seconds, "
                              "  to_jsonb(round(sum(memory_mib_seconds), 3)) AS memory_mib_seconds, "
                              "  to_jsonb(round(sum(storage_mib_seconds), 3)) AS storage_mib_seconds, "
                              "  sum(egress_bytes)::bigint AS egress_bytes "
                              " FROM usage_hours JOIN organizations ON id = organization_id, "
                              "  date_trunc($4, hour) AS start "
                              " WHERE ($1::uuid IS NULL OR organization_id = $1) "
                              "  AND hour >= coalesce($2::timestamptz, '-infinity') "
                              "  AND hour < coalesce($3::timestamptz, 'infinity') "
                              " GROUP BY organization_id, organizations.name, start) AS records "
                              "WHERE name > coalesce($5, '') ORDER BY name LIMIT $6",
                              caller->manages_shared ? NULL : organization_of(caller),
                              time_or_null(period->from, &from), time_or_null(period->to, &to),
                              period->interval, request->after, request->limit + 1),
                          ret);
}
