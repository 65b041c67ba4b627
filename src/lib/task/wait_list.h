/* wait_list.h: tasks that have an interest in a name, such as a sandbox's ID. One list serves three uses:
 * being told of a change, taking turns, and counting. An entry lives on its task's stack. */
#pragma once

#include "lib/task/task.h"

typedef LIST_HEAD(WaitList, Waiter) WaitList;

typedef struct Waiter {
        LIST_ENTRY(Waiter) link;
        WaitList *list;
        const char *key; /* Borrowed; must outlive the entry. */
        Task *task;
        bool signalled, holds_lock;
} Waiter;

void waiter_join(Waiter *entry, WaitList *list, const char *key);
void waiter_leave(Waiter *entry);
#define auto_waiter auto_cleanup(waiter_leave)

size_t wait_list_count(const WaitList *list, const char *key);

/* Marks and wakes the entries with that key; with NULL, all of them. */
void wait_list_signal(WaitList *list, const char *key);

/* Signals the oldest entry with that key; or the oldest that joined after this one. */
void wait_list_signal_first(WaitList *list, const char *key);
void waiter_signal_next(const Waiter *entry);

/* Waits for a signal, which may have come before the call, and clears it. */
int waiter_wait(Waiter *entry, usec_t deadline);

/* Joins, and waits until every earlier entry with that key has left. */
void waiter_lock(Waiter *entry, WaitList *list, const char *key);
