/* text.c: helpers for short strings. */
#include "lib/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/cleanup.h"

char *text_format(char *out, size_t size, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(out, size, format, arguments);
        va_end(arguments);
        return out;
}

bool text_is_made_of(const char *text, const char *alphabet, size_t min, size_t max) {
        if (!text)
                return false;

        size_t length = strspn(text, alphabet);
        return text[length] == '\0' && length >= min && length <= max;
}

void text_make_printable(char *text) {
        auto_json json_t *as_utf8 = json_string(text);

        for (unsigned char *p = (unsigned char *) text; *p; p++)
                if (*p == '\n' || *p == '\t' || *p == '\r')
                        *p = ' ';
                else if (*p < 0x20 || *p == 0x7f || (*p > 0x7f && !as_utf8))
                        *p = '?';
}

void text_to_lower(char *text) {
        for (; *text; text++)
                if (*text >= 'A' && *text <= 'Z')
                        *text += 'a' - 'A';
}

int parse_decimal(const char *text, int64_t max, int64_t *ret) {
        if (!text_is_made_of(text, DIGITS, 1, SIZE_MAX))
                return -EINVAL;

        errno = 0;
        long long value = strtoll(text, NULL, 10);
        if (errno != 0 || value > max)
                return -ERANGE;

        *ret = value;
        return 0;
}

char *hex_encode(const void *data, size_t size, char *out) {
        const uint8_t *bytes = data;

        for (size_t i = 0; i < size; i++) {
                out[2 * i] = LOWER_HEX[bytes[i] >> 4];
                out[2 * i + 1] = LOWER_HEX[bytes[i] & 15];
        }
        out[2 * size] = '\0';
        return out;
}

/* FNV-1a. */
uint32_t text_hash(const char *text) {
        uint32_t hash = 2166136261U;

        for (; *text; text++)
                hash = (hash ^ (uint8_t) *text) * 16777619U;
        return hash;
}

bool secret_equal(const char *a, const char *b) {
        if (!a || !b || strlen(a) != strlen(b))
                return false;

        volatile unsigned difference = 0;
        for (size_t i = 0; a[i]; i++)
                difference |= (unsigned) (a[i] ^ b[i]);
        return difference == 0;
}

Name size_in_words(int64_t bytes) {
        Name words;

        if (bytes >= 1000000000000)
                text_set(words.text, "%.1f TB", (double) bytes / 1e12);
        else
                text_set(words.text, "%.*f GB", bytes < 10000000000, (double) bytes / 1e9);
        return words;
}
