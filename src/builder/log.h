/* log.h: a build's log, in the database. Storing it is also how a build learns that it was deleted. */
#pragma once

#include "builder/build.h"

void build_log(Build *build, const char *level, const char *format, ...) printf_like(3, 4);

/* Logs the whole lines in the buffer, or all of it, and takes them out. */
void build_log_output(Build *build, Buffer *output, bool is_last);

/* -ECANCELED if the build is no longer wanted. */
int build_log_flush(Build *build);

static inline int build_log_flush_if_due(Build *build) {
        return monotonic() >= build->flush_at ? build_log_flush(build) : 0;
}
