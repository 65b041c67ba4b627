/* daemon.h: the start and the main loop that the daemons share. */
#pragma once

/* Runs start() as the first task, reports readiness when it returns, and loops with the watchdog on until
 * SIGTERM. Returns main()'s exit status. start() logs its own failure.
 *
 * Nothing is wound down at the end: the daemons must survive SIGKILL, so stopping takes that same path. */
int daemon_run(int (*start)(void *userdata), void *userdata);

/* The same, but SIGTERM first runs stop() as a task, while all the others go on. It is for saving what a
 * crash would lose, and must return within seconds. */
int daemon_run_with_stop(int (*start)(void *userdata), void (*stop)(void *userdata), void *userdata);
