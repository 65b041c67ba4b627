/* progress.c: draws the progress line of a transfer. */
#include "spacectl/cli/progress.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"

#define REDRAW_INTERVAL (100 * MSEC)

static struct {
        usec_t began, drawn_at;
        int64_t done, total;
} line;

static void draw(void) {
        double mib = (double) line.done / MIB;

        line.drawn_at = monotonic();
        fprintf(stderr, "\r%.1f MiB", mib);
        if (line.total > 0)
                fprintf(stderr, " of %.1f, %.0f%%", (double) line.total / MIB,
                        100.0 * (double) line.done / (double) line.total);
        fprintf(stderr, ", %.1f MiB/s\033[K",
                mib * SEC / (double) MAX(line.drawn_at - line.began, REDRAW_INTERVAL));
}

void progress_show(int64_t done, int64_t total) {
        if (line.began == 0 && !isatty(STDERR_FILENO))
                return;

        if (line.began == 0)
                line.began = monotonic();
        line.done = done;
        line.total = total;
        if (monotonic() - line.drawn_at >= REDRAW_INTERVAL)
                draw();
}

void progress_end(void) {
        if (line.began == 0)
                return;

        draw();
        fputc('\n', stderr);
        line.began = 0;
}
