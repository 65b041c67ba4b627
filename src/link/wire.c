/* wire.c: parses and formats the start of a PostgreSQL session. Numbers are 32 bits and big-endian, and texts
 * end with a NUL. */
#include "link/wire.h"

#include <arpa/inet.h>

#include "lib/base/text.h"

#define NUMBER_SIZE sizeof(uint32_t)
#define PROTOCOL_MAJOR 3
#define CANCEL_REQUEST 80877102

uint32_t wire_number(const char *bytes) {
        uint32_t number;

        memcpy(&number, bytes, sizeof(number));
        return ntohl(number);
}

static const char *next_text(const char *text) {
        return text + strlen(text) + 1;
}

int startup_parse(const char *bytes, size_t size, Startup *ret) {
        Startup startup = { bytes, size,
                            .is_cancel = size > NUMBER_SIZE && wire_number(bytes) == CANCEL_REQUEST };

        if (startup.is_cancel) {
                *ret = startup;
                return 0;
        }
        if (size <= NUMBER_SIZE || wire_number(bytes) >> 16 != PROTOCOL_MAJOR || bytes[size - 1] != '\0')
                return -EBADMSG;

        /* Names and values alternate, up to an empty name in the last byte. */
        const char *name = bytes + NUMBER_SIZE, *last = bytes + size - 1;
        while (name < last && name[0] && next_text(name) < last) {
                const char *value = next_text(name);

                if (streq(name, "user"))
                        startup.user = value;
                else if (streq(name, "database"))
                        startup.database = value;
                name = next_text(value);
        }
        if (name != last || !startup.user)
                return -EBADMSG;

        *ret = startup;
        return 0;
}

int startup_format(const Startup *startup, const char *user, const char *database, Buffer *out) {
        auto_buffer Buffer body = {};

        if (startup->is_cancel)
                return wire_append(out, 0, startup->bytes, startup->size);

        int r = buffer_append(&body, startup->bytes, NUMBER_SIZE);
        for (const char *name = startup->bytes + NUMBER_SIZE; r >= 0 && name[0];
             name = next_text(next_text(name)))
                if (!STR_IN_SET(name, "user", "database"))
                        r = buffer_printf(&body, "%s%c%s%c", name, 0, next_text(name), 0);
        if (r >= 0)
                r = buffer_printf(&body, "user%c%s%cdatabase%c%s%c%c", 0, user, 0, 0, database, 0, 0);
        return r < 0 ? r : wire_append(out, 0, buffer_data(&body), body.size);
}

int wire_append(Buffer *out, char type, const void *body, size_t size) {
        int r = type ? buffer_append(out, &type, 1) : 0;

        if (r >= 0)
                r = buffer_append(out, &(uint32_t) { htonl((uint32_t) (NUMBER_SIZE + size)) }, NUMBER_SIZE);
        return r < 0 ? r : buffer_append(out, body, size);
}

int wire_append_refusal(Buffer *out, const char *message) {
        auto_buffer Buffer body = {};

        /* 08004 is sqlserver_rejected_establishment_of_sqlconnection. */
        int r = buffer_printf(&body, "SFATAL%cC08004%cM%s%c%c", 0, 0, message, 0, 0);
        return r < 0 ? r : wire_append(out, 'E', buffer_data(&body), body.size);
}

const char *wire_error_message(const char *body, size_t size) {
        for (const char *field = body; field < body + size; field = next_text(field))
                if (field[0] == 'M')
                        return field + 1;
        return "it gives no reason";
}
