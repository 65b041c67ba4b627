/* setting.c: parses the numeric settings in the environment. */
#include "lib/base/setting.h"

#include <stdlib.h>

#include "lib/base/log.h"

int setting_number(const char *name, double min, double max, double *value) {
        const char *text = getenv(name);
        if (!text || text[0] == '\0')
                return 0;

        char *end;
        double number = strtod(text, &end);
        if (*end != '\0' || !(number >= min && number <= max))
                return log_errno(-EINVAL,
                                 "%s in node.conf is \"%s\", and must be a number from %.10g to %.10g", name,
                                 text, min, max);
        *value = number;
        return 0;
}

int setting_guest_timeout(usec_t *ret) {
        double seconds = 30;

        int r = setting_number("SPACE_GUEST_TIMEOUT", 1, 3600, &seconds);
        *ret = (usec_t) (seconds * SEC);
        return r;
}
