/* timeline.h: reads a sandbox's activity record, its network log and its changes of state as one list. A row
 * has the columns of the view "timeline". A deleted sandbox keeps its timeline for as long as it has entries.
 */
#pragma once

#include "lib/service/page.h"

/* A place in a timeline, between two rows. Zero-initialised, it is the end that the reading starts from. */
typedef struct TimelinePosition {
        Timestamp time;
        Uuid id; /* If it is empty, the rows of that very time are included. */
} TimelinePosition;

/* As text, for a cursor. */
Name timeline_position_after(const json_t *row);
int timeline_position_parse(const char *text, TimelinePosition *ret);

typedef struct TimelineQuery {
        Uuid sandbox;
        TimelinePosition from;
        bool newest_first;
        bool with_ends;   /* Commands and cells are repeated at the time that they ended, with "is_end". */
        const char *kind; /* NULL for all. */
} TimelineQuery;

/* Fails unless the caller may read that timeline and the query makes sense. The entries that this node has
 * made so far are then in it. */
int timeline_open(Caller *caller, const TimelineQuery *query);

/* For an open timeline: gives the next rows, and moves the query past them. */
int timeline_next(Caller *caller, TimelineQuery *query, int64_t limit, PageRows *ret);

/* The same for all the rest, a few at a time. It stops when take() returns other than 0, and returns that.
 * The rows that it holds meanwhile take about this much memory at most. */
#define TIMELINE_EACH_COST (2 * MIB)
int timeline_each(Caller *caller, TimelineQuery *query, int (*take)(const json_t *row, void *userdata),
                  void *userdata);

/* BY_ID, newest first: the "id", "name", "created_at" and "deleted_at" of the deleted sandboxes that still
 * have a timeline. The name may be NULL for all. */
int deleted_sandboxes_list(Caller *caller, const char *name, const PageRequest *request, PageRows *ret);
