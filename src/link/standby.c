/* standby.c: switches PostgreSQL's synchronous replication on and off. */
#include "link/standby.h"

#include "lib/base/log.h"

/* Commits wait this long for a standby that is away, which covers a restart of either server or
 * a promotion. */
#define ABSENCE_MAX (10 * SEC)

void standby_supervise(const Link *link, Connection *primary) {
        static usec_t missed_since = NEVER;
        auto_json json_t *rows = NULL;

        if (connection_run(
                    primary,
                    SQL("SELECT current_setting('synchronous_standby_names') <> '' AS is_awaited, "
                        " EXISTS (SELECT FROM pg_stat_replication "
                        "  WHERE application_name = 'standby' AND state = 'streaming') AS is_streaming"),
                    &rows) < 0)
                return;

        bool is_awaited = field_bool(json_array_get(rows, 0), "is_awaited"),
             is_streaming = field_bool(json_array_get(rows, 0), "is_streaming");
        missed_since = is_streaming || !is_awaited ? NEVER : MIN(missed_since, monotonic());
        if (is_awaited == is_streaming || (is_awaited && field(link->directory, "standby_node") &&
                                           monotonic() - missed_since < ABSENCE_MAX))
                return;

        log_line(is_streaming ? LOG_INFO : LOG_WARNING, 0,
                 is_streaming ? "Commits now wait for the standby"
                              : "The standby is away, and commits no longer wait for it");
        if (connection_run(primary,
                           SQL(is_streaming ? "ALTER SYSTEM SET synchronous_standby_names = 'standby';"
                                            : "ALTER SYSTEM RESET synchronous_standby_names;"),
                           NULL) >= 0)
                (void) connection_run(primary, SQL("SELECT pg_reload_conf()"), NULL);
}
