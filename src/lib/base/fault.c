/* fault.c: fills in faults, and maps each kind to the API's status and code. */
#include "lib/base/fault.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

static const struct {
        const char *code;
        unsigned status;
        bool retryable;
} kinds[] = {
        [FAULT_NONE] = { "internal", 500, true },
        [FAULT_INVALID] = { "invalid_request", 400, false },
        [FAULT_UNAUTHORIZED] = { "unauthorized", 401, false },
        [FAULT_FORBIDDEN] = { "forbidden", 403, false },
        [FAULT_NOT_FOUND] = { "not_found", 404, false },
        [FAULT_METHOD] = { "invalid_request", 405, false },
        [FAULT_STALLED] = { "invalid_request", 408, false },
        [FAULT_CONFLICT] = { "conflict", 409, false },
        [FAULT_KEY_REUSED] = { "idempotency_conflict", 409, false },
        [FAULT_PRECONDITION] = { "failed_precondition", 412, false },
        [FAULT_TOO_LARGE] = { "invalid_request", 413, false },
        [FAULT_MEDIA_TYPE] = { "invalid_request", 415, false },
        [FAULT_RANGE] = { "invalid_request", 416, false },
        [FAULT_SHAPE] = { "invalid_request", 422, false },
        [FAULT_RATE_LIMITED] = { "rate_limited", 429, true },
        [FAULT_INTERNAL] = { "internal", 500, true },
        [FAULT_RUNTIME] = { "operation_failed", 503, true },
        [FAULT_FULL] = { "capacity_unavailable", 503, true },
        [FAULT_NEVER_FITS] = { "capacity_unavailable", 503, false },
        [FAULT_UNAVAILABLE] = { "service_unavailable", 503, true },
        [FAULT_NOT_READY] = { "service_unavailable", 503, true },
        [FAULT_UPSTREAM] = { "upstream_error", 502, true },
        [FAULT_UNSUPPORTED] = { "not_implemented", 501, false },
        [FAULT_QUOTA] = { "quota_exceeded", 429, false },
};

void fault_set(Fault *fault, FaultKind kind, const char *format, ...) {
        /* The fault is built in a copy, because the arguments may quote the message that it replaces. */
        Fault next = { .kind = kind };
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(next.message, sizeof(next.message), format, arguments);
        va_end(arguments);
        text_make_printable(next.message);
        *fault = next;
}

void fault_add_detail(Fault *fault, const char *key, const char *value) {
        if (fault->n_details == ELEMENTSOF(fault->details))
                return;

        fault->details[fault->n_details].key = key;
        text_make_printable(text_set(fault->details[fault->n_details].value, "%s", value));
        fault->n_details++;
}

const char *fault_detail(const Fault *fault, const char *key) {
        for (size_t i = 0; i < fault->n_details; i++)
                if (streq(fault->details[i].key, key))
                        return fault->details[i].value;
        return NULL;
}

int fault_explain(Fault *fault, int result, const char *what) {
        if (result >= 0 || result == FAULTED)
                return result;
        return fail(fault, result == -ENOSPC ? FAULT_FULL : FAULT_RUNTIME, "cannot %s: %s", what,
                    strerror(-result));
}

void fault_ensure(Fault *fault, int error) {
        if (fault->kind != FAULT_NONE)
                return;

        if (error == -ENOLINK)
                fault_set(fault, FAULT_UNAVAILABLE, "the node's database is not answering; try again");
        else if (error == -ENOBUFS)
                fault_set(
                        fault, FAULT_UNAVAILABLE,
                        "your requests and their unread answers hold all of your share of the node's memory; try again");
        else if (error == -EOVERFLOW)
                fault_set(fault, FAULT_INVALID,
                          "the answer would be too large; ask for less, or delete some of it");
        else if (error == -EDQUOT) {
                fault_set(fault, FAULT_QUOTA,
                          "the organization's records take all of their quota in the node's database; delete "
                          "sandboxes, templates, builds or secrets, or ask the operator for more");
                fault_add_detail(fault, "quota", "records_mib");
        } else
                fault_set(fault, FAULT_INTERNAL, "internal error: %s", strerror(-error));
}

unsigned fault_status(const Fault *fault) {
        return kinds[fault->kind].status;
}

const char *fault_code(const Fault *fault) {
        return kinds[fault->kind].code;
}

bool fault_retryable(const Fault *fault) {
        return kinds[fault->kind].retryable;
}
