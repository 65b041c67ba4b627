/* feed.h: the feed of an organization's events. Their sequences begin at 1. A change gets its event only when
 * it is published (see lib/model/event.h), which the first two functions here see to. */
#pragma once

#include "lib/service/page.h"

/* The sequence of the last event, or 0 if there is none. */
int feed_last_sequence(Caller *caller, int64_t *ret);

/* Gives up to max events that follow the sequence, and returns their number. */
int feed_read(Caller *caller, int64_t sequence, int max, json_t **events);

/* Both are BY_SEQUENCE. The first page of the first list begins after the given sequence. */
int feed_list(Caller *caller, int64_t sequence, const PageRequest *request, PageRows *ret);
int feed_list_newest_first(Caller *caller, const PageRequest *request, PageRows *ret);
