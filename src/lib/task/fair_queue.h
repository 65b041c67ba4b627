/* fair_queue.h: a queue in which each entry belongs to a party, such as a network address. Each party has a
 * line of its own, so one that has many entries can be served less often, or be made to give way. */
#pragma once

#include <sys/queue.h>

#include "lib/base/macro.h"

/* Zero-initialised, it is empty. It must not move while it has entries. */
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

/* Both remove the entry at the front of one line and return its userdata, or NULL if the queue is empty. The
 * first takes the lines in turn, and the second takes the longest. */
void *fair_queue_take_next(FairQueue *queue);
void *fair_queue_take_from_longest(FairQueue *queue);
