/* wait_list.c: see wait_list.h. The newest entry is at the head of the list. */
#include "lib/task/wait_list.h"

void waiter_join(Waiter *entry, WaitList *list, const char *key) {
        *entry = (Waiter) { .list = list, .key = key, .task = task_current() };
        LIST_INSERT_HEAD(list, entry, link);
}

void waiter_leave(Waiter *entry) {
        if (!entry->list)
                return;

        LIST_REMOVE(entry, link);
        if (entry->holds_lock)
                wait_list_signal_first(entry->list, entry->key);
        entry->list = NULL;
}

static size_t count_from(const Waiter *entry, const char *key) {
        size_t count = 0;

        for (; entry; entry = LIST_NEXT(entry, link))
                count += streq(entry->key, key);
        return count;
}

size_t wait_list_count(const WaitList *list, const char *key) {
        return count_from(LIST_FIRST(list), key);
}

void wait_list_signal(WaitList *list, const char *key) {
        Waiter *entry;

        LIST_FOREACH(entry, list, link)
                if (!key || streq(entry->key, key)) {
                        entry->signalled = true;
                        task_wake(entry->task);
                }
}

static void signal_oldest_before(WaitList *list, const char *key, const Waiter *end) {
        Waiter *oldest = NULL;

        for (Waiter *entry = LIST_FIRST(list); entry != end; entry = LIST_NEXT(entry, link))
                if (streq(entry->key, key))
                        oldest = entry;
        if (oldest) {
                oldest->signalled = true;
                task_wake(oldest->task);
        }
}

void wait_list_signal_first(WaitList *list, const char *key) {
        signal_oldest_before(list, key, NULL);
}

void waiter_signal_next(const Waiter *entry) {
        signal_oldest_before(entry->list, entry->key, entry);
}

int waiter_wait(Waiter *entry, usec_t deadline) {
        while (!entry->signalled) {
                int r = task_park(deadline);
                if (r < 0)
                        return r;
        }
        entry->signalled = false;
        return 0;
}

void waiter_lock(Waiter *entry, WaitList *list, const char *key) {
        waiter_join(entry, list, key);
        while (count_from(LIST_NEXT(entry, link), key) > 0)
                (void) waiter_wait(entry, NEVER);
        entry->holds_lock = true;
}
