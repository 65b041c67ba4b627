/* exec.h: running a program in a sandbox as if it ran here. */
#pragma once

#include "spacectl/cli/options.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

/* The program is the arguments from index `first` on. It gets the signal if its input or output cannot be
 * passed on. Needs interrupt_catch(). Returns the exit status to pass on, or a negative errno. */
int exec_program(Api *api, const Options *options, const Id *sandbox, size_t first, int abandon_signal);
