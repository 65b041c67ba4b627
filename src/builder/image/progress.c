/* progress.c: reads BuildKit's plain log. What a step prints has a prefix there, and so cannot pass for any
 * of these lines:
 *
 *   #7 [build 3/4] RUN make            A step begins.
 *    > [build 3/4] RUN make:           This step failed. Its last output follows, up to a line of dashes.
 *   Dockerfile:12                      Its line.
 *   ERROR: failed to solve: ...        The cause. */
#include "builder/image/progress.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define COMMAND_FAILED "did not complete successfully: "

/* Takes the 3 from a title such as "[build 3/4] RUN make". Any other title leaves the step as it is. */
static void note_step(Progress *progress, const char *title) {
        size_t length = strcspn(title, "/]"), start = length;

        while (start > 0 && strchr(DIGITS, title[start - 1]))
                start--;
        if (title[0] == '[' && title[length] == '/' && start < length)
                text_set(progress->step, "%.*s", (int) (length - start), title + start);
}

/* The title has a command already, which its failure repeats. */
static const char *shorten(const char *cause) {
        return startswith(strstr(cause, COMMAND_FAILED), COMMAND_FAILED) ?: startswith(cause, "failed to solve: ") ?: cause;
}

void progress_note(Progress *progress, const char *line) {
        const char *title = startswith(line, " > "), *place = startswith(line, "Dockerfile:"),
                   *cause = startswith(line, "ERROR: ");

        if (line[0] == '#')
                note_step(progress, line + 1 + strspn(line + 1, DIGITS " "));
        else if (title && title[0]) {
                text_set(progress->title, "%.*s", (int) strlen(title) - 1, title);
                progress->output[0] = '\0';
                progress->quotes_output = true;
        } else if (startswith(line, "------"))
                progress->quotes_output = false;
        else if (progress->quotes_output)
                text_set(progress->output, "%s", startswith(line + strspn(line, DIGITS "."), " ") ?: line);
        else if (place)
                (void) parse_decimal(place, INT32_MAX, &progress->line);
        else if (cause)
                text_set(progress->cause, "%s", shorten(cause));
}

const char *progress_failed_step(Progress *progress) {
        progress->step[0] = '\0';
        note_step(progress, progress->title);
        return progress->step[0] ? progress->step : "base";
}

int progress_explain(const Progress *progress, Fault *fault) {
        const char *line =
                progress->line > 0 ? FORMAT("line %" PRId64 " of the Dockerfile: ", progress->line) : "";

        return fail(fault, FAULT_INVALID, "%s%s%s%s%s%s", line, progress->title,
                    progress->title[0] ? ": " : "", progress->cause, progress->output[0] ? ": " : "",
                    progress->output);
}
