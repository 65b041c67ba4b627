/* cursor.c: encodes and checks the cursors of listings. */
#include "api/native/cursor.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define PREFIX "pc1_"

static void swap_alphabet(char *text, size_t size, const char from[2], const char to[2]) {
        for (size_t i = 0; i < size; i++)
                if (text[i] == from[0] || text[i] == from[1])
                        text[i] = to[text[i] == from[1]];
}

json_t *cursor_encode(const char *kind, const char *position) {
        const char *subject = FORMAT("%s\n%s", kind, position);
        Digest check = sha256_hex(subject, strlen(subject));
        auto_buffer Buffer text = {};

        if (base64_encode(position, strlen(position), &text) < 0)
                return NULL;

        while (text.size > 0 && text.memory[text.size - 1] == '=')
                text.size--;
        swap_alphabet(text.memory, text.size, "+/", "-_");
        return json_sprintf(PREFIX "%.*s.%.16s", (int) text.size, text.memory, check.text);
}

int cursor_decode(const char *kind, const char *cursor, char ret_position[CURSOR_POSITION_SIZE]) {
        const char *encoded = startswith(cursor, PREFIX);
        size_t length = encoded ? strcspn(encoded, ".") : 0;
        if (length == 0 || length > (CURSOR_POSITION_SIZE - 1) / 3 * 4)
                return -EINVAL;

        char *padded = FORMAT("%.*s%.*s", (int) length, encoded, (int) (-length % 4), "===");
        auto_buffer Buffer position = {};

        swap_alphabet(padded, length, "-_", "+/");
        int r = base64_decode(padded, strlen(padded), &position);
        if (r < 0)
                return r;

        text_format(ret_position, CURSOR_POSITION_SIZE, "%.*s", (int) position.size, buffer_data(&position));
        text_make_printable(ret_position);

        auto_json json_t *expected = cursor_encode(kind, ret_position);
        return streq(json_string_value(expected), cursor) ? 0 : -EINVAL;
}
