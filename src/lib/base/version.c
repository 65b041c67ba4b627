/* version.c: reads the release's version from the image. */
#include "lib/base/version.h"

#include "lib/base/file.h"
#include "lib/base/monitor.h"

const char *release_version(void) {
        static char version[VERSION_LENGTH_MAX + 1];
        IN_MONITOR;

        if (version[0] == '\0' &&
            file_read_line(AT_FDCWD, "/usr/lib/space/version", version, sizeof(version)) < 0)
                return SPACE_VERSION;
        return version;
}
