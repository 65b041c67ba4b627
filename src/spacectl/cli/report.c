/* report.c: prints errors, and adds advice for the API's common refusals. */
#include "spacectl/cli/report.h"

#include <stdarg.h>

#include "lib/base/text.h"
#include "spacectl/cli/options.h"
#include "spacectl/cli/output.h"

#define MESSAGE_SIZE (2 * KIB)

void notice(const char *format, ...) {
        char message[MESSAGE_SIZE];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);

        fputs("spacectl: ", stderr);
        print_escaped(stderr, message);
        fputc('\n', stderr);
}

const char *error_detail(const json_t *error, const char *key) {
        const json_t *details = field(error, "details");

        for (size_t i = 0; i < json_array_size(details); i++)
                if (field_is(json_array_get(details, i), "key", key))
                        return field_text(json_array_get(details, i), "value");
        return NULL;
}

static void advise(const json_t *error) {
        const char *code = field_text(error, "code"), *reason = error_detail(error, "reason");
        const char *option = option_for_field(error_detail(error, "field"));
        const char *wake = error_detail(error, "wake");

        if (streq(code, "unauthorized"))
                notice("check SPACE_API_TOKEN, or run 'spacectl login'; a key works only on the node that made it");
        else if (streq(reason, "missing_scope"))
                notice("'spacectl whoami' shows this key's scopes; an admin can create one with more");
        else if (streq(code, "quota_exceeded"))
                notice("'spacectl limits' shows the quotas, and 'spacectl ls' the sandboxes");
        else if (streq(reason, "denied"))
                notice("--user root may do that");
        else if (streq(reason, "no_space"))
                notice("delete something there, or see 'spacectl grow --help'");
        else if (streq(code, "forbidden") && !error_detail(error, "field"))
                notice("this needs an admin key in SPACE_API_TOKEN");
        else if (streq(code, "capacity_unavailable"))
                notice("%s; 'spacectl status' shows the capacity to admins",
                       field_bool(error, "retryable") ? "suspend or delete a sandbox, or try again later"
                                                      : "ask for a smaller sandbox");
        else if (wake)
                notice("run 'spacectl %s SANDBOX' first", strstr(wake, ":start") ? "start" : "wake");
        else if (streq(reason, "bad_cwd"))
                notice("check --cwd");
        else if (streq(reason, "unknown_user"))
                notice("check --user");
        else if (option)
                notice("check --%s", option);
        else if (STR_IN_SET(code, "internal", "service_unavailable") && field_text(error, "request_id"))
                notice("the node's journal may say more; the request was %s",
                       field_text(error, "request_id"));
}

void report_refusal(const json_t *error) {
        notice("%s (%s)", field_text_or(error, "message", "the request was refused"),
               field_text_or(error, "code", "no code"));
        advise(error);
}

void report_progress(const char *step, int percent) {
        static char last[256];
        const char *line = percent < 0 ? step : FORMAT("%s: %d%%", step, percent / 10 * 10);

        if (!streq(line, last))
                notice("%s", text_set(last, "%s", line));
}
