/* interrupt.h: SIGINT, SIGTERM and SIGHUP as events, for the commands that must tidy up or pass them on.
 * Until interrupt_catch() they end the program as usual. */
#pragma once

#include "lib/base/clock.h"

/* This many signals kill the guest's program, and one more ends spacectl on the spot. */
#define INTERRUPTS_TO_KILL 3

/* Also turns SIGPIPE into EPIPE. */
int interrupt_catch(void);

/* Readable while a signal waits to be taken; negative before interrupt_catch(). */
int interrupt_fd(void);

/* The oldest signal not yet taken, or 0. */
int interrupt_take(void);

/* The exit status that the latest signal calls for, or 0 if none has come. */
int interrupt_status(void);

/* Sleeps, but no longer than until a signal waits to be taken. Returns whether one does. */
bool interrupt_sleep(usec_t span);
