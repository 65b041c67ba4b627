/* fair_queue.c: a list of lines, one for each party. A line exists only while it has entries or a load. Lines
 * are searched one by one, which is cheap for the few thousand parties that the users of this queue allow. */
#include "lib/task/fair_queue.h"

#include <stdlib.h>

typedef struct FairLine {
        TAILQ_ENTRY(FairLine) link;
        TAILQ_HEAD(, FairEntry) entries;
        FairQueue *queue;
        size_t size;
        int64_t load;
        char party[];
} FairLine;

static FairLine *find_line(const FairQueue *queue, const char *party) {
        FairLine *line;

        TAILQ_FOREACH(line, &queue->lines, link)
                if (streq(line->party, party))
                        return line;
        return NULL;
}

static FairLine *add_line(FairQueue *queue, const char *party) {
        size_t party_size = strlen(party) + 1;
        FairLine *line = calloc(1, sizeof(FairLine) + party_size);
        if (!line)
                return NULL;

        line->queue = queue;
        memcpy(line->party, party, party_size);
        TAILQ_INIT(&line->entries);
        if (TAILQ_EMPTY(&queue->lines))
                TAILQ_INIT(&queue->lines);
        TAILQ_INSERT_TAIL(&queue->lines, line, link);
        return line;
}

static void remove_line_if_unused(FairLine *line) {
        if (line->size == 0 && line->load == 0) {
                TAILQ_REMOVE(&line->queue->lines, line, link);
                free(line);
        }
}

int fair_queue_join(FairQueue *queue, FairEntry *entry, const char *party, void *userdata) {
        fair_queue_leave(entry);

        FairLine *line = find_line(queue, party) ?: add_line(queue, party);
        if (!line)
                return -ENOMEM;

        *entry = (FairEntry) { .line = line, .userdata = userdata };
        TAILQ_INSERT_TAIL(&line->entries, entry, link);
        line->size++;
        queue->size++;
        return 0;
}

void fair_queue_leave(FairEntry *entry) {
        FairLine *line = entry->line;
        if (!line)
                return;

        entry->line = NULL;
        TAILQ_REMOVE(&line->entries, entry, link);
        line->queue->size--;
        line->size--;
        remove_line_if_unused(line);
}

void fair_queue_move_to_front(FairEntry *entry) {
        if (entry->line) {
                TAILQ_REMOVE(&entry->line->entries, entry, link);
                TAILQ_INSERT_HEAD(&entry->line->entries, entry, link);
        }
}

size_t fair_queue_count(const FairQueue *queue, const char *party) {
        const FairLine *line = find_line(queue, party);

        return line ? line->size : 0;
}

int fair_queue_add_load(FairQueue *queue, const char *party, int64_t amount) {
        FairLine *line = find_line(queue, party) ?: add_line(queue, party);
        if (!line)
                return -ENOMEM;

        line->load = MAX(line->load + amount, 0);
        remove_line_if_unused(line);
        return 0;
}

int64_t fair_queue_load(const FairQueue *queue, const char *party) {
        const FairLine *line = find_line(queue, party);

        return line ? line->load : 0;
}

void fair_queue_halve_loads(FairQueue *queue, unsigned times) {
        for (FairLine *line = TAILQ_FIRST(&queue->lines), *next; line; line = next) {
                next = TAILQ_NEXT(line, link);
                line->load >>= MIN(times, 63);
                remove_line_if_unused(line);
        }
}

static FairLine *next_line(const FairQueue *queue) {
        FairLine *line, *lightest = NULL;

        TAILQ_FOREACH(line, &queue->lines, link)
                if (line->size > 0 && (!lightest || line->load < lightest->load))
                        lightest = line;
        return lightest;
}

void *fair_queue_peek_next(const FairQueue *queue) {
        const FairLine *line = next_line(queue);

        return line ? TAILQ_FIRST(&line->entries)->userdata : NULL;
}

static void *take_from(FairLine *line) {
        if (!line)
                return NULL;

        FairEntry *entry = TAILQ_FIRST(&line->entries);
        TAILQ_REMOVE(&line->queue->lines, line, link);
        TAILQ_INSERT_TAIL(&line->queue->lines, line, link);
        fair_queue_leave(entry);
        return entry->userdata;
}

void *fair_queue_take_next(FairQueue *queue) {
        return take_from(next_line(queue));
}

void *fair_queue_take_from_longest(FairQueue *queue) {
        FairLine *line, *longest = NULL;

        TAILQ_FOREACH(line, &queue->lines, link)
                if (line->size > (longest ? longest->size : 0))
                        longest = line;
        return take_from(longest);
}
