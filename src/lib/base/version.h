/* version.h: which release this is. */
#pragma once

#define VERSION_ALPHABET LETTERS DIGITS ".-~"
#define VERSION_LENGTH_MAX 24 /* It must fit a partition's label. */

/* The version that the image was given, or else that of the source. */
const char *release_version(void);
