/* uuid.h: identifiers and random secrets. */
#pragma once

#include "lib/base/macro.h"

/* Always hyphenated and in lower case, so it is safe as a file name. */
typedef struct Uuid {
        char text[37];
} Uuid;

/* Version 7: the IDs of one process sort by the time they were made. */
Uuid uuid_new(void);

/* Takes hex of either case. */
int uuid_parse(const char *text, Uuid *ret);

/* As host names and the E2B API spell one: its 32 hex digits. */
Uuid uuid_compact(const char *uuid);
int uuid_parse_compact(const char *text, Uuid *ret);

/* 32 random bytes in hex. */
typedef struct Secret {
        char text[65];
} Secret;

Secret secret_new(void);
