/* keyed.c: see keyed.h. The newest entry is at the head of the list. */
#include "lib/task/keyed.h"

void keyed_join(Keyed *entry, KeyedList *list, const char *key) {
        *entry = (Keyed) { .list = list, .key = key, .task = task_current() };
        LIST_INSERT_HEAD(list, entry, link);
}

void keyed_leave(Keyed *entry) {
        if (!entry->list)
                return;

        LIST_REMOVE(entry, link);
        if (entry->holds_lock)
                keyed_signal_first(entry->list, entry->key);
        entry->list = NULL;
}

static size_t count_from(const Keyed *entry, const char *key) {
        size_t count = 0;

        for (; entry; entry = LIST_NEXT(entry, link))
                count += streq(entry->key, key);
        return count;
}

size_t keyed_count(const KeyedList *list, const char *key) {
        return count_from(LIST_FIRST(list), key);
}

void keyed_signal(KeyedList *list, const char *key) {
        Keyed *entry;

        LIST_FOREACH(entry, list, link)
                if (!key || streq(entry->key, key)) {
                        entry->signalled = true;
                        task_wake(entry->task);
                }
}

static void signal_oldest_before(KeyedList *list, const char *key, const Keyed *end) {
        Keyed *oldest = NULL;

        for (Keyed *entry = LIST_FIRST(list); entry != end; entry = LIST_NEXT(entry, link))
                if (streq(entry->key, key))
                        oldest = entry;
        if (oldest) {
                oldest->signalled = true;
                task_wake(oldest->task);
        }
}

void keyed_signal_first(KeyedList *list, const char *key) {
        signal_oldest_before(list, key, NULL);
}

void keyed_signal_next(const Keyed *entry) {
        signal_oldest_before(entry->list, entry->key, entry);
}

int keyed_wait(Keyed *entry, usec_t deadline) {
        while (!entry->signalled) {
                int r = task_park(deadline);
                if (r < 0)
                        return r;
        }
        entry->signalled = false;
        return 0;
}

void keyed_lock(Keyed *entry, KeyedList *list, const char *key) {
        keyed_join(entry, list, key);
        while (count_from(LIST_NEXT(entry, link), key) > 0)
                (void) keyed_wait(entry, NEVER);
        entry->holds_lock = true;
}
