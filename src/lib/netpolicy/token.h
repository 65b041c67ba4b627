/* token.h: compares HTTP tokens, such as the names of headers, which have no case. */
#pragma once

#include <strings.h>

static inline bool same_token(const char *a, const char *b) {
        return a && b && (a[0] | 0x20) == (b[0] | 0x20) && strcasecmp(a, b) == 0;
}

static inline bool token_in_list(const char *token, const char *const *list) {
        for (; *list; list++)
                if (same_token(token, *list))
                        return true;
        return false;
}

#define TOKEN_IN_SET(token, ...) token_in_list((token), (const char *const[]) { __VA_ARGS__, NULL })
