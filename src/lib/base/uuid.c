/* uuid.c: makes and parses UUIDs, and makes random secrets. */
#include "lib/base/uuid.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/monitor.h"
#include "lib/base/text.h"

/* Milliseconds, then 12 bits of their fraction (RFC 9562, section 6.2, method 3). */
static uint64_t next_tick(void) {
        static uint64_t last_tick;
        usec_t time = wall_clock();
        uint64_t tick = (uint64_t) (time / MSEC) << 12 | (uint64_t) (time % MSEC * 4096 / MSEC);

        IN_MONITOR;
        last_tick = MAX(tick, last_tick + 1);
        return last_tick;
}

Uuid uuid_new(void) {
        uint64_t tick = next_tick(), random;

        arc4random_buf(&random, sizeof(random));
        uint64_t halves[] = { htobe64((tick >> 12) << 16 | 0x7000 | (tick & 0xfff)),
                              htobe64(UINT64_C(1) << 63 | random >> 2) };

        char hex[33];
        Uuid id;
        hex_encode(halves, sizeof(halves), hex);
        text_set(id.text, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
        return id;
}

int uuid_parse(const char *text, Uuid *ret) {
        Uuid id = {};

        if (!text || strlen(text) != sizeof(id.text) - 1)
                return -EINVAL;

        for (size_t i = 0; text[i]; i++) {
                bool hyphen = i == 8 || i == 13 || i == 18 || i == 23;
                if (hyphen ? text[i] != '-' : !isxdigit((unsigned char) text[i]))
                        return -EINVAL;
                id.text[i] = (char) tolower((unsigned char) text[i]);
        }
        *ret = id;
        return 0;
}

Secret secret_new(void) {
        uint8_t bytes[32];
        Secret secret;

        arc4random_buf(bytes, sizeof(bytes));
        hex_encode(bytes, sizeof(bytes), secret.text);
        return secret;
}

Uuid uuid_compact(const char *uuid) {
        Uuid id;

        text_set(id.text, "%.8s%.4s%.4s%.4s%.12s", uuid, uuid + 9, uuid + 14, uuid + 19, uuid + 24);
        return id;
}

int uuid_parse_compact(const char *text, Uuid *ret) {
        if (!text_is_made_of(text, LOWER_HEX "ABCDEF", 32, 32))
                return -EINVAL;
        return uuid_parse(
                FORMAT("%.8s-%.4s-%.4s-%.4s-%.12s", text, text + 8, text + 12, text + 16, text + 20), ret);
}
