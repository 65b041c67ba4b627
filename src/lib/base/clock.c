/* clock.c: reads the clocks, and formats and parses timestamps and durations. */
#include "lib/base/clock.h"

#include <time.h>

#include "lib/base/text.h"

#define DURATION_TEXT_MAX 24
#define DURATION_MAX (UINT32_MAX * SEC)

static usec_t read_clock(clockid_t clock) {
        struct timespec time;

        clock_gettime(clock, &time);
        return time.tv_sec * SEC + time.tv_nsec / 1000;
}

usec_t monotonic(void) {
        return read_clock(CLOCK_MONOTONIC);
}

usec_t wall_clock(void) {
        return read_clock(CLOCK_REALTIME);
}

Timestamp timestamp_format(usec_t time) {
        time_t seconds = time / SEC;
        struct tm parts = {};
        char whole[32];
        Timestamp result;

        gmtime_r(&seconds, &parts);
        strftime(whole, sizeof(whole), "%Y-%m-%dT%H:%M:%S", &parts);
        text_set(result.text, "%s.%06dZ", whole, (int) (time % SEC));
        return result;
}

int timestamp_parse(const char *text, usec_t *ret) {
        struct tm parts = {};
        const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
        if (!rest)
                return -EINVAL;

        usec_t fraction = 0;
        if (*rest == '.') {
                usec_t place = SEC;
                for (rest++; *rest >= '0' && *rest <= '9'; rest++) {
                        place /= 10;
                        fraction += (*rest - '0') * place;
                }
        }

        struct tm zone = {};
        if (!streq(strptime(rest, "%z", &zone), ""))
                return -EINVAL;

        *ret = (timegm(&parts) - zone.tm_gmtoff) * SEC + fraction;
        return 0;
}

int duration_parse(const char *text, usec_t *ret) {
        static const char unit_letters[] = "smhd";
        static const usec_t units[] = { SEC, MINUTE, HOUR, DAY };

        size_t length = text ? strlen(text) : 0;
        if (length < 2 || length > DURATION_TEXT_MAX)
                return -EINVAL;

        const char *unit = strchr(unit_letters, text[length - 1]);
        if (!unit)
                return -EINVAL;

        /* The arithmetic is exact, so that "0.1m" is six whole seconds. 23 digits times a day fit 128
         * bits. */
        unsigned __int128 number = 0, divisor = 1;
        bool in_fraction = false;
        for (size_t i = 0; i < length - 1; i++) {
                if (text[i] == '.' && !in_fraction) {
                        in_fraction = true;
                        continue;
                }
                if (text[i] < '0' || text[i] > '9')
                        return -EINVAL;
                number = number * 10 + (unsigned) (text[i] - '0');
                divisor *= in_fraction ? 10 : 1;
        }
        if (number == 0)
                return -EINVAL;

        number = (number * (uint64_t) units[unit - unit_letters] + divisor - 1) / divisor;
        if (number > DURATION_MAX)
                return -ERANGE;

        *ret = (usec_t) number;
        return 0;
}
