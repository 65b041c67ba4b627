/* macro.h: small helpers that every program uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define CLAMP(value, low, high) MIN(MAX((value), (low)), (high))

#define KIB ((size_t) 1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define printf_like(format_index, first_argument)                                                            \
        __attribute__((format(printf, format_index, first_argument)))

/* NULL equals nothing, itself included, so a missing field never matches. */
static inline bool streq(const char *a, const char *b) {
        return a && b && strcmp(a, b) == 0;
}

static inline bool str_in_list(const char *text, const char *const *list) {
        for (; *list; list++)
                if (streq(text, *list))
                        return true;
        return false;
}

#define STR_IN_SET(text, ...) str_in_list((text), (const char *const[]) { __VA_ARGS__, NULL })

/* Returns what follows the prefix, or NULL. */
static inline const char *startswith(const char *text, const char *prefix) {
        size_t length = strlen(prefix);
        return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* -errno, and never zero: a failure must not read as success. */
static inline int negative_errno(void) {
        int error = -errno;
        return error < 0 ? error : -EIO;
}

/* Turns a system call's "-1 and errno" into a negative errno. */
static inline int checked(long result) {
        return result < 0 ? negative_errno() : (int) result;
}
