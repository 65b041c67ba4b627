/* log.c: writes one printable line to standard error. */
#include "lib/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/text.h"

void log_line(int priority, int error, const char *format, ...) {
        int saved = errno;
        char line[2048];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(line, sizeof(line), format, arguments);
        va_end(arguments);
        text_make_printable(line);

        char prefix[16] = "";
        if (getenv("JOURNAL_STREAM"))
                snprintf(prefix, sizeof(prefix), "<%d>", priority);
        fprintf(stderr, "%s%s%s%s\n", prefix, line, error ? ": " : "", error ? strerror(-error) : "");
        errno = saved;
}
