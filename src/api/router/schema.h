/* schema.h: src/api/schemas both documents the API and checks its requests, so the two cannot disagree.
 *
 * The checker knows the keywords that those files use: $ref, type, enum, required, properties,
 * additionalProperties, propertyNames, items, pattern, the bounds on length, count and value, and x-max-bytes
 * for all the text in a map or an array. Lengths are in bytes. No string may hold a NUL.
 * A value with x-opaque is not looked into. The schemas whose names begin with "E2b" are in no document. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

#define SCHEMA_REF_PREFIX "#/components/schemas/"

/* By name. Borrowed; NULL if there was no memory to load them. */
json_t *schemas(void);

/* Checks a value that a schema left opaque, as schema_parse() would. path is where it is in the body. */
int schema_check(const char *name, json_t *value, const char *path, Fault *fault);

/* The same for a whole body, and a schema that need not have a name. */
int schema_check_body(const json_t *schema, json_t *body, Fault *fault);

/* Parses a request's body and checks it against the named schema. Unknown fields and nulls are dropped, so
 * that requests which mean the same compare equal. A fault names the field. */
int schema_parse(const char *name, const char *text, size_t size, json_t **ret, Fault *fault);
