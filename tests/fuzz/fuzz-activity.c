/* fuzz-activity.c: the command lines, arguments, cursors and cells' replies that the activity record reads.
 */
#include "api/proxy/cell.h"
#include "fuzz.h"
#include "lib/base/csv.h"
#include "lib/service/activity/redact.h"
#include "lib/service/activity/timeline.h"

static void check_subject(const json_t *text, const json_t *variables) {
        auto_json json_t *entry = json_pack("{s{}}", "details");

        /* Quoting can make three bytes of one. */
        redact_subject(entry, text, variables, NULL);
        require(json_string_length(field(entry, "subject")) <= 4 * SUBJECT_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_json json_t *text = json_text_lossy((const char *) data, size),
                         *request = json_load_untrusted((const char *) data, size, 4096),
                         *kept = redact_arguments(request);
        auto_buffer Buffer csv = {};

        require(text && kept);
        check_subject(text, NULL);
        check_subject(field(request, "command"), field(request, "env"));
        (void) timeline_position_parse(json_string_value(text), &(TimelinePosition) {});
        cell_take_reply(&(Cell) { .is_cell = true }, (const char *) data, size);

        require(csv_append_text(&csv, json_string_value(text)) >= 0);
        for (size_t i = 0; i < csv.size; i++)
                require((unsigned char) buffer_data(&csv)[i] >= ' ');
        return 0;
}
