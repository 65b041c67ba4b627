/* cursor.h: a listing's cursor is "pc1_", its position in base64url, a dot, and a checksum. The checksum ties
 * a cursor to its kind of collection and catches damage. It is no secret, and need not be, since a position
 * grants nothing. */
#pragma once

#include "lib/base/json.h"

#define CURSOR_POSITION_SIZE 256

json_t *cursor_encode(const char *kind, const char *position);
int cursor_decode(const char *kind, const char *cursor, char ret_position[CURSOR_POSITION_SIZE]);
