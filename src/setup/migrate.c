/* migrate.c: see migrate.h. */
#include "setup/migrate.h"

#include <fcntl.h>
#include <glob.h>

#include "lib/base/buffer.h"
#include "lib/base/log.h"

#define MIGRATIONS "/usr/share/space/migrations/"

static int apply(Db *db, const char *path) {
        int64_t version = strtoll(path + strlen(MIGRATIONS), NULL, 10);

        int r = db_exec(db,
                        SQL("INSERT INTO migrations (version) VALUES ($1) ON CONFLICT DO NOTHING", version));
        if (r <= 0)
                return r;

        auto_buffer Buffer text = {};
        auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t count = fd < 0 ? negative_errno() : 1;
        while (count > 0)
                count = buffer_read(&text, fd, 64 * KIB);

        r = count < 0 ? (int) count : buffer_append(&text, "", 1);
        if (r >= 0)
                r = db_exec(db, SQL(buffer_data(&text)));
        if (r < 0)
                return log_errno(r, "Cannot apply %s", path);

        if (getenv("JOURNAL_STREAM"))
                log_info("Applied %s", path);
        return 0;
}

static int apply_all(void *db) {
        auto_cleanup(globfree) glob_t files = {};

        if (glob(MIGRATIONS "[0-9][0-9][0-9][0-9]-*.sql", 0, NULL, &files) != 0)
                return -ENOENT;

        int r = db_exec(db,
                        SQL("SELECT pg_advisory_xact_lock(0, 0); "
                            "CREATE TABLE IF NOT EXISTS migrations ("
                            " version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"));
        for (size_t i = 0; r >= 0 && i < files.gl_pathc; i++)
                r = apply(db, files.gl_pathv[i]);
        return r;
}

int migrate(Db *db) {
        int r = db_transact(db, apply_all, db);
        if (r == -ENOLINK)
                return log_errno(r,
                                 "PostgreSQL is not answering (see \"systemctl status space-postgresql\")");
        return r < 0 ? log_errno(r, "Cannot migrate the database") : 0;
}
