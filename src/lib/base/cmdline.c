/* cmdline.c: reads a parameter from /proc/cmdline. */
#include "lib/base/cmdline.h"

#include "lib/base/file.h"

char *cmdline_value(const char *name) {
        char line[4096], *rest = line;
        const char *found = NULL;

        if (file_read(AT_FDCWD, "/proc/cmdline", line, sizeof(line)) < 0)
                return NULL;

        for (const char *word = strsep(&rest, " \n"); word; word = strsep(&rest, " \n")) {
                const char *value = startswith(startswith(word, name), "=");
                if (value)
                        found = value;
        }
        return found && found[0] ? strdup(found) : NULL;
}
