/* cell.c: keeps a cell's request until it is whole, and reads the cell's outcome from the reply. The reply is
 * lines of JSON that each begin with their "type". */
#include "api/proxy/cell.h"

#include "api/router/request.h"
#include "lib/service/guest/ports.h"

#define VALUES_MAX 4096

/* The interpreter ignores the slashes around a path, and its query. */
bool is_cell_request(int port, const char *method, const char *target) {
        const char *rest = startswith(target + strspn(target, "/"), "execute");

        return port == INTERPRETER_PORT && streq(method, "POST") && rest && strchr("/?", *rest);
}

void cell_take_request(Cell *cell, const Buffer *piece) {
        size_t size = cell->request.size + piece->size;

        if (cell->is_cell && !cell->is_too_large)
                cell->is_too_large = size > BODY_MAX || charge_resize(&cell->charge, size) < 0 ||
                                     buffer_append(&cell->request, buffer_data(piece), piece->size) < 0;
}

static void drop_request(Cell *cell) {
        buffer_done(&cell->request);
        charge_release(&cell->charge);
}

void cell_begin(Cell *cell, Caller *caller, const Sandbox *sandbox) {
        if (!cell->is_cell)
                return;

        auto_json json_t *body = cell->is_too_large ? NULL
                                                    : json_load_untrusted(buffer_data(&cell->request),
                                                                          cell->request.size, VALUES_MAX);
        activity_record_cell(caller, sandbox, body, &cell->entry);
        drop_request(cell);
}

void cell_take_status(Cell *cell, unsigned status) {
        if (cell->is_cell && status >= 400)
                open_entry_end(&cell->entry, "failed", json_pack("{si}", "http_status", (int) status));
}

static void end_line(Cell *cell) {
        cell->line[cell->line_length] = '\0';
        cell->line_length = 0;
        if (startswith(cell->line, "{\"type\":\"error\""))
                cell->has_failed = true;
        if (startswith(cell->line, "{\"type\":\"end_of_execution\"")) {
                cell->has_ended = true;
                open_entry_end(&cell->entry, cell->has_failed ? "failed" : "ok", NULL);
        }
}

void cell_take_reply(Cell *cell, const char *data, size_t size) {
        for (size_t i = 0; cell->is_cell && !cell->has_ended && i < size; i++)
                if (data[i] == '\n')
                        end_line(cell);
                else if (data[i] != ' ' && cell->line_length < sizeof(cell->line) - 1)
                        cell->line[cell->line_length++] = data[i];
}

void cell_done(Cell *cell) {
        if (cell->entry.caller)
                open_entry_end(&cell->entry, "unknown", json_pack("{ss}", "reason", "reply_cut"));
        drop_request(cell);
}
