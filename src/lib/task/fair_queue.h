/* fair_queue.h: a queue in which each entry belongs to a party, such as an organization or a network address.
 * Each party has a line of its own, so one that has many entries can be served less often, or be made to give
 * way. A party also has a load, which says how much it has already of what the queue is for. */
#pragma once

#include <sys/queue.h>

#include "lib/base/macro.h"

/* Zero-initialised, it is empty. It must not move while it has entries or loads. */
typedef struct FairQueue {
        TAILQ_HEAD(, FairLine) lines;
        size_t size;
} FairQueue;

/* Zero-initialised, it is in no queue. */
typedef struct FairEntry {
        TAILQ_ENTRY(FairEntry) link;
        struct FairLine *line;
        void *userdata;
} FairEntry;

/* Puts the entry at the end of the party's line. It leaves the place that it had before. */
int fair_queue_join(FairQueue *queue, FairEntry *entry, const char *party, void *userdata);
void fair_queue_leave(FairEntry *entry);
void fair_queue_move_to_front(FairEntry *entry);

size_t fair_queue_count(const FairQueue *queue, const char *party);

/* A load is never below zero. Adding can fail only for a party that has neither an entry nor a load. */
int fair_queue_add_load(FairQueue *queue, const char *party, int64_t amount);
int64_t fair_queue_load(const FairQueue *queue, const char *party);
void fair_queue_halve_loads(FairQueue *queue, unsigned times);

/* These return the userdata of the entry at the front of one line, or NULL if the queue is empty. The next
 * line is that of the party with the least load, and parties whose loads are equal take turns. */
void *fair_queue_peek_next(const FairQueue *queue);
void *fair_queue_take_next(FairQueue *queue);
void *fair_queue_take_from_longest(FairQueue *queue);
