/* thread.h: for blocking work, such as a name lookup, that would hold up the event loop. */
#pragma once

/* Runs the function on a thread of its own, and parks the task until it has returned. The function must touch
 * nothing that another task does. */
int task_run_on_thread(void (*function)(void *userdata), void *userdata);
