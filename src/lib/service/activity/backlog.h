/* backlog.h: the bounded queue of the recorder's items, in which one organization cannot crowd out another.
 */
#pragma once

#include "lib/base/json.h"

#define BACKLOG_MAX 4096

/* The items that wait to be written. Zero-initialised, it is empty. */
typedef struct Backlog {
        json_t *items;
        json_t *counts; /* By organization. They include the items that are being written. */
        size_t total;
        json_t *losses; /* By organization, and then by sandbox and class. */
} Backlog;

void backlog_done(Backlog *backlog);
bool backlog_is_empty(const Backlog *backlog);

/* An organization may have no more items than there is still room for, so there is always room for one that
 * has none. */
bool backlog_has_room(const Backlog *backlog, const char *organization);

/* Returns false for an item that there is no room for, and counts it as lost if it is an entry. One whose
 * overdraft is "granted" was promised its room, and always has it. */
bool backlog_add(Backlog *backlog, json_t *item);
/* The same whether or not there is room. */
bool backlog_force(Backlog *backlog, json_t *item);

/* Returns the items and then the losses. The items keep their room until backlog_release(). */
json_t *backlog_take(Backlog *backlog);
void backlog_release(Backlog *backlog, json_t *item, bool was_stored);
