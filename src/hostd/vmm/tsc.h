/* tsc.h: the rate of the host's time stamp counter, which an emulated guest reads as its own. */
#pragma once

#include <stdint.h>

/* Sleeps for some milliseconds, so it is for a child. Being preempted does not spoil the result. */
uint64_t tsc_measure_khz(void);
