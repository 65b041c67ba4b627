/* progress.h: one line on standard error that says how far a transfer has got, if that is a terminal. */
#pragma once

#include <stdint.h>

/* The total is negative where it is not known. */
void progress_show(int64_t done, int64_t total);

/* Ends the line, if there is one. */
void progress_end(void);
