/* usage.c: the route that lists what organizations have used. */
#include "lib/service/account/usage.h"

#include "api/native/account/handlers.h"
#include "api/native/page.h"

#define DATE_LENGTH 10

/* A date means its midnight in UTC. If the query has no such parameter, this gives NEVER. */
static int parse_hour(Call *call, const char *name, usec_t *ret) {
        const char *text = http_query(call->http, name);

        *ret = NEVER;
        if (!text)
                return 0;
        if (timestamp_parse(strlen(text) == DATE_LENGTH ? FORMAT("%sT00:00:00Z", text) : text, ret) < 0 ||
            *ret < 0 || *ret % HOUR != 0)
                return fail_field(&call->caller.fault, FAULT_INVALID, name,
                                  "%s must be a date such as 2030-01-31, "
                                  "or a whole hour such as 2030-01-31T09:00:00Z",
                                  name);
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
        UsagePeriod period = { .interval = interval ? interval : "day" };
        auto_page PageRows page = {};
        PageRequest request;

        if (!STR_IN_SET(period.interval, "hour", "day", "month"))
                return fail_field(&call->caller.fault, FAULT_INVALID, "interval",
                                  "interval must be hour, day or month");

        int r = page_begin(call, BY_NAME, &request);
        if (r >= 0)
                r = parse_hour(call, "from", &period.from);
        if (r >= 0)
                r = parse_hour(call, "to", &period.to);
        if (r >= 0)
                r = usage_list(&call->caller, &period, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_usage);
}
