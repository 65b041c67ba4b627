/* report.h: messages on standard error. A failure is reported once, where it is found. */
#pragma once

#include "lib/base/json.h"

void notice(const char *format, ...) printf_like(1, 2);

/* Evaluates to the error, for "return report(-EINVAL, ...)". */
#define report(error, ...) (notice(__VA_ARGS__), (error))
#define report_oom() report(-ENOMEM, "out of memory")

/* Says when the step changes, and at every tenth of it. percent is -1 where it is not known. */
void report_progress(const char *step, int percent);

/* Reports an error object of the API, and what to do about it. */
void report_refusal(const json_t *error);

/* The value of an entry in an error's details, or NULL. */
const char *error_detail(const json_t *error, const char *key);
