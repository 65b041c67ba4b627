/* cell.h: puts the code interpreter's cells on the activity record, as they pass through the proxy.
 *
 * It only watches the bytes that are relayed, so it delays nothing and works with the interpreters in old
 * snapshots. Every function does nothing for a request that is no cell. */
#pragma once

#include "lib/service/activity/guest_entries.h"
#include "lib/task/budget.h"

/* Zero-initialised, it is no cell. */
typedef struct Cell {
        bool is_cell;

        Buffer request;
        Charge charge;
        bool is_too_large;

        OpenEntry entry;
        char line[40]; /* The start of the reply's current line, without its spaces. */
        size_t line_length;
        bool has_failed, has_ended;
} Cell;

/* The target is the one that the guest gets. */
bool is_cell_request(int port, const char *method, const char *target);

/* In the order in which they are called. */
void cell_take_request(Cell *cell, const Buffer *piece);
void cell_begin(Cell *cell, Caller *caller, const Sandbox *sandbox);
void cell_take_status(Cell *cell, unsigned status);
void cell_take_reply(Cell *cell, const char *data, size_t size);
void cell_done(Cell *cell);
