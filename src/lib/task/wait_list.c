/* wait_list.c: a hash table of waiters by key. The newest waiter is at the head of its bucket. */
#include "lib/task/wait_list.h"

#include "lib/base/monitor.h"
#include "lib/base/text.h"

#define BUCKET_OF(list, key) (&(list)->buckets[text_hash(key) % WAIT_LIST_BUCKETS])

void waiter_join(Waiter *waiter, WaitList *list, const char *key) {
        IN_MONITOR;
        *waiter = (Waiter) { .list = list, .key = key, .task = task_current() };
        struct WaitBucket *bucket = BUCKET_OF(list, key);

        LIST_INSERT_HEAD(bucket, waiter, link);
}

bool waiter_join_within(Waiter *waiter, WaitList *list, const char *key, size_t max) {
        IN_MONITOR;
        bool has_room = wait_list_count(list, key) < max;

        if (has_room)
                waiter_join(waiter, list, key);
        return has_room;
}

/* A party has at most one waiter in each round. A newcomer gets into the round that is being served. */
static uint64_t next_round(const struct WaitBucket *bucket, const char *party) {
        const Waiter *waiter;
        uint64_t round = 0;

        LIST_FOREACH(waiter, bucket, link) {
                if (streq(waiter->party, party))
                        return waiter->round + 1;
                round = waiter->round;
        }
        return round;
}

void waiter_join_in_turn(Waiter *waiter, WaitList *list, const char *key) {
        IN_MONITOR;
        struct WaitBucket *bucket = BUCKET_OF(list, key);
        uint64_t round = next_round(bucket, task_party());
        Waiter *later = NULL;

        for (Waiter *each = LIST_FIRST(bucket); each && each->round > round; each = LIST_NEXT(each, link))
                later = each;

        *waiter = (Waiter) {
                .list = list, .key = key, .task = task_current(), .party = task_party(), .round = round
        };
        if (later)
                LIST_INSERT_AFTER(later, waiter, link);
        else
                LIST_INSERT_HEAD(bucket, waiter, link);
}

void waiter_leave(Waiter *waiter) {
        if (!waiter->list)
                return;

        IN_MONITOR;
        LIST_REMOVE(waiter, link);
        if (waiter->holds_lock)
                wait_list_signal_first(waiter->list, waiter->key);
        waiter->list = NULL;
}

static size_t count_from(const Waiter *waiter, const char *key) {
        size_t count = 0;

        for (; waiter; waiter = LIST_NEXT(waiter, link))
                count += streq(waiter->key, key);
        return count;
}

size_t wait_list_count(const WaitList *list, const char *key) {
        IN_MONITOR;
        return count_from(LIST_FIRST(BUCKET_OF(list, key)), key);
}

static void signal_bucket(const struct WaitBucket *bucket, const char *key) {
        Waiter *waiter;

        LIST_FOREACH(waiter, bucket, link)
                if (!key || streq(waiter->key, key)) {
                        waiter->signalled = true;
                        task_wake(waiter->task);
                }
}

void wait_list_signal(WaitList *list, const char *key) {
        IN_MONITOR;
        if (key)
                signal_bucket(BUCKET_OF(list, key), key);
        for (size_t i = 0; !key && i < WAIT_LIST_BUCKETS; i++)
                signal_bucket(&list->buckets[i], NULL);
}

static void signal_oldest_before(WaitList *list, const char *key, const Waiter *end) {
        Waiter *oldest = NULL;

        for (Waiter *waiter = LIST_FIRST(BUCKET_OF(list, key)); waiter != end;
             waiter = LIST_NEXT(waiter, link))
                if (streq(waiter->key, key))
                        oldest = waiter;
        if (oldest) {
                oldest->signalled = true;
                task_wake(oldest->task);
        }
}

void wait_list_signal_first(WaitList *list, const char *key) {
        IN_MONITOR;
        signal_oldest_before(list, key, NULL);
}

void waiter_signal_next(const Waiter *waiter) {
        IN_MONITOR;
        signal_oldest_before(waiter->list, waiter->key, waiter);
}

int waiter_wait(Waiter *waiter, usec_t deadline) {
        while (!atomic_exchange(&waiter->signalled, false)) {
                int r = task_park(deadline);
                if (r < 0)
                        return r;
        }
        return 0;
}

void waiter_lock(Waiter *waiter, WaitList *list, const char *key) {
        IN_MONITOR;
        waiter_join(waiter, list, key);
        while (count_from(LIST_NEXT(waiter, link), key) > 0)
                (void) waiter_wait(waiter, NEVER);
        waiter->holds_lock = true;
}
