/* context.h: a build's context, as a tar. */
#pragma once

/* Writes the directory to the descriptor, but for what the ignore file leaves out. Links are stored as
 * links. */
int context_pack(const char *directory, const char *dockerfile, int fd);
