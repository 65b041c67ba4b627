/* fault.h: a failure in words for the user, as it travels from where it happened to the API's reply. */
#pragma once

#include "lib/base/macro.h"

/* These numbers travel between the nodes of a rack, so add new kinds only at the end. */
typedef enum FaultKind {
        FAULT_NONE,
        FAULT_INVALID,
        FAULT_UNAUTHORIZED,
        FAULT_FORBIDDEN,
        FAULT_NOT_FOUND,
        FAULT_METHOD,
        FAULT_STALLED,
        FAULT_CONFLICT,
        FAULT_KEY_REUSED,
        FAULT_PRECONDITION,
        FAULT_TOO_LARGE,
        FAULT_MEDIA_TYPE,
        FAULT_RANGE,
        FAULT_SHAPE,
        FAULT_RATE_LIMITED,
        FAULT_INTERNAL,
        FAULT_RUNTIME, /* An operation failed in a VMM or a guest. */
        FAULT_FULL,    /* There is no room now, but there may be later. */
        FAULT_NEVER_FITS,
        FAULT_UNAVAILABLE,
        FAULT_NOT_READY, /* The sandbox is still starting or waking. */
        FAULT_UPSTREAM,  /* A server in the guest did not answer. */
        FAULT_UNSUPPORTED,
        FAULT_QUOTA,
} FaultKind;

typedef struct Fault {
        FaultKind kind;
        char message[512];
        size_t n_details;
        struct {
                const char *key;
                char value[128];
        } details[3];
} Fault;

/* What a function returns after it has filled in its Fault. */
#define FAULTED (-EREMOTEIO)

void fault_set(Fault *fault, FaultKind kind, const char *format, ...) printf_like(3, 4);
void fault_add_detail(Fault *fault, const char *key, const char *value);
/* NULL if it has none of that key. */
const char *fault_detail(const Fault *fault, const char *key);

#define fail(fault, kind, ...) (fault_set((fault), (kind), __VA_ARGS__), FAULTED)
#define fail_field(fault, kind, name, ...)                                                                   \
        (fault_set((fault), (kind), __VA_ARGS__), fault_add_detail((fault), "field", (name)), FAULTED)

/* Turns an errno into the fault "cannot <what>". Any other result, FAULTED too, is returned as it is. */
int fault_explain(Fault *fault, int result, const char *what);

/* Describes a bare errno, unless the fault is filled in already. */
void fault_ensure(Fault *fault, int error);

unsigned fault_status(const Fault *fault);
const char *fault_code(const Fault *fault);
bool fault_retryable(const Fault *fault);
