/* monitor.h: the one lock over whatever the event loops of a process share (see lib/task/loop.h).
 *
 * A task lets go of the monitor while it is parked, and has it again when it goes on. So code that holds it
 * reads as if the process had a single loop: shared state changes only while it waits. Since there is one
 * lock, and whoever holds it may take it again, there is no order of locks to get wrong.
 *
 * Every other loop may be waiting for it, so it is held for bookkeeping, and not for a request's work. */
#pragma once

#include "lib/base/cleanup.h"

/* Holds the monitor until the end of the scope. */
#define IN_MONITOR auto_cleanup(monitor_leave) __attribute__((unused)) bool in_monitor = monitor_enter()

bool monitor_enter(void);
void monitor_leave(const bool *entered);

/* For task_park(): lets go however often the thread has entered, and returns that count for the second. */
unsigned monitor_suspend(void);
void monitor_resume(unsigned depth);
