/* log.c: collects a build's lines, and writes them to the database in batches. */
#include "builder/log.h"

#include <stdarg.h>

#include "lib/base/text.h"

#define LINE_SIZE (2 * KIB)
#define OUTPUT_LINES_MAX 20000
#define FLUSH_INTERVAL (300 * MSEC)

void build_log(Build *build, const char *level, const char *format, ...) {
        char message[LINE_SIZE + 1];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        text_make_printable(message);
        json_array_append_new(build->lines,
                              json_pack("{sI ss ss ss}", "sequence", (json_int_t) ++build->n_lines, "level",
                                        level, "step", build->step, "message", message));
}

static void note_progress(Build *build, const char *text, size_t length) {
        char line[LINE_SIZE + 1];

        progress_note(build->progress, text_set(line, "%.*s", (int) length, text));
        if (build->progress->step[0])
                text_set(build->step, "%s", build->progress->step);
}

void build_log_output(Build *build, Buffer *output, bool is_last) {
        while (output->size > 0) {
                const char *text = buffer_data(output);
                size_t length = 0;

                while (length < MIN(output->size, LINE_SIZE) && text[length] != '\n' && text[length] != '\r')
                        length++;
                if (length == output->size && !is_last)
                        return;

                if (length > 0)
                        text_set(build->last_output, "%.*s", (int) length, text);
                if (length > 0 && build->progress)
                        note_progress(build, text, length);
                if (length > 0 && build->n_lines < OUTPUT_LINES_MAX) {
                        build_log(build, "info", "%.*s", (int) length, text);
                        if (build->n_lines == OUTPUT_LINES_MAX)
                                build_log(
                                        build, "warn",
                                        "The log has %d lines; the rest of the commands' output is left out",
                                        OUTPUT_LINES_MAX);
                }
                buffer_consume(output, MIN(length + (length < LINE_SIZE), output->size));
        }
}

int build_log_flush(Build *build) {
        int r = db_exec(
                build->caller.service->db,
                SQL("WITH wanted AS (SELECT id FROM builds WHERE id = $1 FOR KEY SHARE), stored AS ("
                    " INSERT INTO build_logs (build_id, sequence, level, step, message) SELECT id, line.* "
                    " FROM wanted, jsonb_to_recordset($2) AS line (sequence bigint, level text, step text, message text) ON CONFLICT DO NOTHING) "
                    "SELECT CASE WHEN $2 <> '[]' THEN pg_notify('sandbox_changed', id::text) END FROM wanted",
                    field_text(build->row, "id"), build->lines));

        json_array_clear(build->lines);
        build->flush_at = after(FLUSH_INTERVAL);
        return r == 0 ? -ECANCELED : MIN(r, 0);
}
