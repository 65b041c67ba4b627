/* keyed.h: tasks that have an interest in a name, such as a sandbox's ID. One list serves three uses: being
 * told of a change, taking turns, and counting. An entry lives on its task's stack. */
#pragma once

#include "lib/task/task.h"

typedef LIST_HEAD(KeyedList, Keyed) KeyedList;

typedef struct Keyed {
        LIST_ENTRY(Keyed) link;
        KeyedList *list;
        const char *key; /* Borrowed; must outlive the entry. */
        Task *task;
        bool signalled, holds_lock;
} Keyed;

void keyed_join(Keyed *entry, KeyedList *list, const char *key);
void keyed_leave(Keyed *entry);
#define auto_keyed auto_cleanup(keyed_leave)

size_t keyed_count(const KeyedList *list, const char *key);

/* Marks and wakes the entries with that key; with NULL, all of them. */
void keyed_signal(KeyedList *list, const char *key);

/* Signals the oldest entry with that key; or the oldest that joined after this one. */
void keyed_signal_first(KeyedList *list, const char *key);
void keyed_signal_next(const Keyed *entry);

/* Waits for a signal, which may have come before the call, and clears it. */
int keyed_wait(Keyed *entry, usec_t deadline);

/* Joins, and waits until every earlier entry with that key has left. */
void keyed_lock(Keyed *entry, KeyedList *list, const char *key);
