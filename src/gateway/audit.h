/* audit.h: the records of what was decided, until the link takes them to space-egress. */
#pragma once

#include "gateway/gateway.h"

#define ALLOWED "allowed"
#define DENIED "denied"
#define FAILED "failed"

typedef struct Record {
        const char *kind, *decision, *rule;
        const Target *target;
        const char *reason, *method, *path, *credential; /* Each may be NULL. */
} Record;

/* Equal records are counted as one. In a flood they lose their details, so that none is lost altogether. */
void audit(Gateway *gateway, const Record *record);

bool audit_has_news(const Gateway *gateway, const Counters *reported);

/* The records and the counters as a message, or NULL if nothing has changed since the last. */
json_t *audit_take(Gateway *gateway, Counters *reported);
