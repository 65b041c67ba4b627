/* refusal.c: words a refusal for the guest and for the log. Both name the rule that caused it. */
#include "gateway/http/refusal.h"

#include <inttypes.h>
#include <stdarg.h>

#include "lib/base/text.h"

int refuse(Flow *flow, Refusal *refusal, unsigned status, Record record, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(refusal->reason, sizeof(refusal->reason), format, arguments);
        va_end(arguments);
        text_make_printable(refusal->reason);
        text_make_printable(text_set(refusal->rule, "%s", record.rule));
        refusal->status = status;

        record.kind = record.kind ? record.kind : flow_kind(flow);
        record.decision = status >= 500 ? FAILED : DENIED;
        record.reason = refusal->reason;
        audit(flow->gateway, &record);
        return -EACCES;
}

int refusal_format_body(const Refusal *refusal, Buffer *out) {
        return buffer_printf(out, "SPACE gateway: %s (rule: %s)\n", refusal->reason, refusal->rule);
}

static const char *phrase_of(unsigned status) {
        switch (status) {
        case 400:
                return "Bad Request";
        case 403:
                return "Forbidden";
        case 429:
                return "Too Many Requests";
        case 503:
                return "Service Unavailable";
        default:
                return "Bad Gateway";
        }
}

int refusal_send(const Refusal *refusal, Stream *guest) {
        auto_buffer Buffer body = {}, text = {};

        int r = refusal_format_body(refusal, &body);
        if (r >= 0)
                r = buffer_printf(
                        &text,
                        "HTTP/1.1 %u %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n" RULE_HEADER
                        ": %s\r\n%sConnection: close\r\n\r\n%s",
                        refusal->status, phrase_of(refusal->status), body.size, refusal->rule,
                        refusal->retry_after ? FORMAT("Retry-After: %" PRId64 "\r\n", refusal->retry_after)
                                             : "",
                        buffer_data(&body));
        return r < 0 ? r : stream_write(guest, buffer_data(&text), text.size);
}
