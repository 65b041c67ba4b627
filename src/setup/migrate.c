/* migrate.c: applies the migrations and the schema to the database.
 *
 * A migration changes tables and data, and is applied once. The schema (src/schema) replaces every function,
 * view, trigger and grant, and is applied again whenever its files differ from those that the database has.
 * The exception is a database whose schema has a higher revision: a later release has been there, on this
 * node before a rollback or on another node of the rack, and that release's definitions serve this one too.
 *
 * This runs at every start of every node, so it locks no table unless it has something to change.
 * docs/database.md has the rules that migrations and the schema must follow. */
#include "setup/migrate.h"

#include <glob.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#define MIGRATIONS "/usr/share/space/migrations/"
#define SCHEMA "/usr/share/space/schema/"
#define LOCK_TABLES_SCRIPT "/usr/share/space/lock-tables.sql"
#define SCRIPT_SIZE_MAX MIB

/* src/schema/locks.sql lists the advisory locks. This one is needed before the database has any function. */
#define LOCK_SCHEMA "pg_advisory_xact_lock(0, 0)"

/* What this release ships. */
typedef struct Release {
        glob_t migrations, schema;
        int64_t revision;
        Digest digest; /* Of the schema's files. */
} Release;

typedef struct Upgrade {
        Db *db;
        const Release *release;
        bool has_locked_tables;
} Upgrade;

static void release_done(Release *release) {
        globfree(&release->migrations);
        globfree(&release->schema);
}

static int release_load(Release *release) {
        auto_buffer Buffer text = {};

        if (glob(MIGRATIONS "[0-9][0-9][0-9][0-9]-*.sql", 0, NULL, &release->migrations) != 0 ||
            glob(SCHEMA "*.sql", 0, NULL, &release->schema) != 0)
                return -ENOENT;

        int r = file_read_number(AT_FDCWD, SCHEMA "revision", "", &release->revision);
        for (size_t i = 0; r >= 0 && i < release->schema.gl_pathc; i++)
                r = file_load(release->schema.gl_pathv[i], SCRIPT_SIZE_MAX, &text);
        release->digest = sha256_hex(buffer_data(&text), text.size);
        return r;
}

static int run_script(Db *db, const char *path) {
        auto_buffer Buffer text = {};

        int r = file_load(path, SCRIPT_SIZE_MAX, &text);
        if (r >= 0)
                r = db_exec(db, SQL(buffer_data(&text)));
        return r < 0 ? log_errno(r, "Cannot apply %s", path) : 0;
}

static int apply(Upgrade *upgrade, const char *path) {
        int r = upgrade->has_locked_tables ? 0 : run_script(upgrade->db, LOCK_TABLES_SCRIPT);

        upgrade->has_locked_tables = true;
        return r < 0 ? r : run_script(upgrade->db, path);
}

/* Only the journal gets this, since "space-setup admin-key" may migrate too, and must print nothing else. */
static void log_applied(const char *path) {
        if (getenv("JOURNAL_STREAM"))
                log_info("Applied %s", path);
}

static int apply_migration(Upgrade *upgrade, const char *path) {
        int64_t version = strtoll(path + strlen(MIGRATIONS), NULL, 10);

        int r = db_exec(upgrade->db,
                        SQL("INSERT INTO migrations (version) VALUES ($1) ON CONFLICT DO NOTHING", version));
        if (r <= 0)
                return r;

        r = apply(upgrade, path);
        if (r >= 0)
                log_applied(path);
        return r;
}

static int apply_schema(Upgrade *upgrade) {
        const Release *release = upgrade->release;

        int r = db_exec(
                upgrade->db,
                SQL("SELECT FROM applied_schema WHERE revision > $1 OR (revision = $1 AND digest = $2)",
                    release->revision, release->digest.text));
        if (r != 0)
                return MIN(r, 0);

        for (size_t i = 0; r >= 0 && i < release->schema.gl_pathc; i++)
                r = apply(upgrade, release->schema.gl_pathv[i]);
        if (r >= 0)
                r = db_exec(upgrade->db,
                            SQL("INSERT INTO applied_schema (revision, digest) VALUES ($1, $2) "
                                "ON CONFLICT (is_only) DO UPDATE SET revision = $1, digest = $2, "
                                " applied_at = now()",
                                release->revision, release->digest.text));
        if (r >= 0)
                log_applied(SCHEMA);
        return r;
}

static int apply_all(void *userdata) {
        /* A copy, since the transaction may be run again, and then has no locks. */
        Upgrade upgrade = *(const Upgrade *) userdata;
        const glob_t *migrations = &upgrade.release->migrations;

        int r = db_exec(upgrade.db,
                        SQL("SELECT " LOCK_SCHEMA "; "
                            "CREATE TABLE IF NOT EXISTS migrations ("
                            " version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"));
        for (size_t i = 0; r >= 0 && i < migrations->gl_pathc; i++)
                r = apply_migration(&upgrade, migrations->gl_pathv[i]);
        return r < 0 ? r : apply_schema(&upgrade);
}

int migrate(Db *db) {
        auto_cleanup(release_done) Release release = {};

        int r = release_load(&release);
        if (r < 0)
                return log_errno(r, "Cannot read " MIGRATIONS " and " SCHEMA);

        r = db_transact(db, apply_all, &(Upgrade) { db, .release = &release });
        if (r == -ENOLINK)
                return log_errno(r,
                                 "PostgreSQL is not answering (see \"systemctl status space-postgresql\")");
        return r < 0 ? log_errno(r, "Cannot migrate the database") : 0;
}
