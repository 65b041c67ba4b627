/* audit.h: the sandbox's network log. Records wait here until control.c sends them to space-egress. */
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

/* Adds a record. Equal records become one with a count. In a flood, records lose their details, so that
 * memory stays bounded and every event is still counted. */
void audit(Gateway *gateway, const Record *record);

/* Adds the record of an allowed request, unless an equal one was added under this configuration. Past a
 * limit it leaves the path out, and so adds one record for each host and method. */
void audit_once(Gateway *gateway, Record record);

bool audit_has_news(const Gateway *gateway, const Counters *reported);

/* Removes the records and returns them as a message, with the counters. Returns NULL if there is no news. */
json_t *audit_take(Gateway *gateway, Counters *reported);
