/* text.h: checking, formatting and parsing short strings. */
#pragma once

#include "lib/base/macro.h"

#define DIGITS "0123456789"
#define LOWER_HEX DIGITS "abcdef"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Formats into an array, cutting what does not fit. Evaluates to the array. */
#define text_set(array, ...) text_format((array), sizeof(array), __VA_ARGS__)
char *text_format(char *out, size_t size, const char *format, ...) printf_like(3, 4);

/* A formatted string that lives until the enclosing block ends; for paths and other short text. */
#define FORMAT(...) text_format((char[512]) {}, 512, __VA_ARGS__)

/* True if the text has between min and max bytes, all from the alphabet. */
bool text_is_made_of(const char *text, const char *alphabet, size_t min, size_t max);

/* Replaces control bytes, and bytes that are not UTF-8, so that the text is safe in a log and in JSON. */
void text_make_printable(char *text);

/* ASCII letters only. */
void text_to_lower(char *text);

/* Digits only: no sign, space or suffix. -EINVAL or -ERANGE. */
int parse_decimal(const char *text, int64_t max, int64_t *ret);

/* out needs 2 * size + 1 bytes. */
char *hex_encode(const void *data, size_t size, char *out);

/* For hash tables whose keys no client can choose freely. */
uint32_t text_hash(const char *text);

/* Compares in time that does not depend on where the two differ. */
bool secret_equal(const char *a, const char *b);

/* A short text that a function returns by value. */
typedef struct Name {
        char text[80];
} Name;

/* Formats a size in the decimal units in which disks are sold: 480 GB, 1.9 TB. */
Name size_in_words(int64_t bytes);
