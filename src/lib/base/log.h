/* log.h: one line per message on standard error, with the priority prefix that the journal reads. */
#pragma once

#include <syslog.h>

#include "lib/base/macro.h"

/* Escapes control bytes. A non-zero error (negative errno) is appended in words. */
void log_line(int priority, int error, const char *format, ...) printf_like(3, 4);

#define log_info(...) log_line(LOG_INFO, 0, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, 0, __VA_ARGS__)

/* Evaluates to the error, for "return log_errno(r, ...)". */
#define log_errno(error, ...)                                                                                \
        ({                                                                                                   \
                int logged_ = (error);                                                                       \
                log_line(LOG_ERR, logged_, __VA_ARGS__);                                                     \
                logged_;                                                                                     \
        })
