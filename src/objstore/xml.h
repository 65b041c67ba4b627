/* xml.h: finds an element in one of S3's answers, which are flat and have no namespace prefixes. */
#pragma once

#include "lib/base/buffer.h"

/* Whether the answer has the end of such an element, and so all of it. */
bool xml_has(const Buffer *answer, const char *element);

/* Copies the text of the first such element, with its entities as they are. False if there is none, or if it
 * does not fit. */
bool xml_text(const Buffer *answer, const char *element, char *out, size_t size);
