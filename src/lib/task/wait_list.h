/* wait_list.h: tasks that wait on a key, such as a sandbox's ID. A list serves as a condition variable, a
 * mutex or a counter for each key, without anything being allocated for the key: each task puts a Waiter on
 * its own stack, and joins the list with it. */
#pragma once

#include <stdatomic.h>

#include "lib/task/task.h"

#define WAIT_LIST_BUCKETS 256

/* Zero-initialised, it is empty. */
typedef struct WaitList {
        LIST_HEAD(WaitBucket, Waiter) buckets[WAIT_LIST_BUCKETS];
} WaitList;

typedef struct Waiter {
        LIST_ENTRY(Waiter) link;
        WaitList *list;
        const char *key; /* Borrowed, so it must outlive the waiter. */
        Task *task;
        atomic_bool signalled; /* Clear it before looking at what has changed, never after. */
        bool holds_lock;

        /* For waiter_join_in_turn(). */
        const char *party;
        uint64_t round;
} Waiter;

void waiter_join(Waiter *waiter, WaitList *list, const char *key);

/* Joins unless the key has that many waiters already. */
bool waiter_join_within(Waiter *waiter, WaitList *list, const char *key, size_t max);

/* For a list whose waiters all join in this way and with one key, and in which parties (see task.h) take
 * turns. The waiter counts as having joined before all but the first of each other party, if it is the first
 * of its own. */
void waiter_join_in_turn(Waiter *waiter, WaitList *list, const char *key);

/* Also releases the lock, if the waiter holds it. Accepts a waiter that is zero, or has left already. */
void waiter_leave(Waiter *waiter);
#define auto_waiter auto_cleanup(waiter_leave)

size_t wait_list_count(const WaitList *list, const char *key);

/* Signals every waiter with that key; with NULL, all of them. */
void wait_list_signal(WaitList *list, const char *key);

/* Signals the waiter with that key that has waited longest. */
void wait_list_signal_first(WaitList *list, const char *key);

/* Signals the waiter with the same key that joined next after this one. */
void waiter_signal_next(const Waiter *waiter);

/* Waits for a signal, which may have come before the call, and clears it. */
int waiter_wait(Waiter *waiter, usec_t deadline);

/* Locks the key: joins the list, and waits until every earlier waiter with that key has left. */
void waiter_lock(Waiter *waiter, WaitList *list, const char *key);
