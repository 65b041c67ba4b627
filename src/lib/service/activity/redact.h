/* redact.h: takes from a request what the activity record may keep: no secret, and a bounded amount. */
#pragma once

#include "lib/base/json.h"

#define SUBJECT_MAX (8 * KIB)

/* Sets the entry's "subject" to a text, or to an array of a program and its arguments as a shell would take
 * them. The values of the variables in both objects, which may be NULL, are replaced by their names, and
 * whatever else is plainly a value or a credential is withheld. If the subject is longer than SUBJECT_MAX,
 * the entry's "details" get the "omitted_bytes". */
void redact_subject(json_t *entry, const json_t *text, const json_t *variables, const json_t *more_variables);

/* A new object with the name of each argument, but the value of only those that are known to be harmless. */
json_t *redact_arguments(const json_t *arguments);
