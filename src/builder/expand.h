/* expand.h: expands the variables in a build's steps, as a Dockerfile writes them. */
#pragma once

#include "lib/base/json.h"

/* Replaces $NAME, ${NAME}, ${NAME:-word} and ${NAME:+word}; "\$" and "\\" stand for those characters. A
 * variable that is not set is empty or, with keeps_unknown, stays as it is written. NULL if the result is
 * over 128 KiB. */
json_t *expand(const char *text, const json_t *variables, bool keeps_unknown);
