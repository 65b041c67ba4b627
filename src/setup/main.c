/* main.c: space-setup, for what must happen before anyone can use the API. */
#include <grp.h>
#include <pwd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"
#include "lib/base/uuid.h"
#include "lib/db/connection.h"
#include "lib/model/api_key.h"
#include "lib/task/task.h"
#include "setup/migrate.h"
#include "setup/seal.h"

#define DATABASE_TIMEOUT (2 * MINUTE)

static const char usage[] =
        "Usage: space-setup migrate            Bring the database up to this release.\n"
        "       space-setup install CONNINFO   Do so for the database that libpq finds with CONNINFO.\n"
        "       space-setup seal               Seal the secrets that an older release stored.\n"
        "       space-setup admin-key [NAME]   Print a new admin key.\n"
        "       space-setup revoke-keys NAME   Revoke the keys of that name.\n";

typedef struct Invocation {
        int (*command)(Db *db, const char *argument);
        const char *argument;
} Invocation;

static int provide_organization(Db *db, json_t **row) {
        Uuid id = uuid_new();

        return db_row(db, row,
                      SQL("INSERT INTO organizations (id, name) VALUES ($1, 'default') "
                          "ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id",
                          id.text));
}

/* The node's set-up chose it before there was a database. */
static int take_first_key(Db *db) {
        auto_json json_t *key = json_load_file(FIRST_KEY_FILE, 0, NULL), *organization = NULL;
        Uuid id = uuid_new();
        if (!key)
                return 0;

        int r = provide_organization(db, &organization);
        if (r >= 0)
                r = db_exec(db,
                            SQL("INSERT INTO api_keys (id, organization_id, name, role, prefix, key_hash) "
                                "VALUES ($1, $2, 'admin', 'admin', $3, $4) ON CONFLICT DO NOTHING",
                                id.text, field_text(organization, "id"), field_text(key, "prefix"),
                                field_text(key, "hash")));
        if (r >= 0)
                r = file_remove(FIRST_KEY_FILE);
        return r < 0 ? log_errno(r, "Cannot store the first admin key") : 0;
}

static int run_migrate(Db *db, const char *) {
        int r = migrate(db);
        return r < 0 ? r : take_first_key(db);
}

static int run_install(Db *db, const char *) {
        return migrate(db);
}

static int run_seal(Db *db, const char *) {
        return seal_stored_secrets(db);
}

static int run_revoke_keys(Db *db, const char *name) {
        return db_exec(db, SQL("DELETE FROM api_keys WHERE name = $1", name));
}

static int run_admin_key(Db *db, const char *name) {
        auto_json json_t *organization = NULL, *key = NULL;

        int r = migrate(db);
        if (r < 0)
                return r;

        r = provide_organization(db, &organization);
        if (r >= 0)
                r = key_create(
                        db,
                        &(NewKey) { field_text(organization, "id"), name ? name : "admin", .role = "admin" },
                        &key);
        if (r <= 0)
                return log_errno(r < 0 ? r : -ENOENT, "Cannot make a key");

        return checked(puts(field_text(key, "key")));
}

static void run(void *userdata) {
        const Invocation *invocation = userdata;
        static Db *db;

        if (invocation->command == run_install)
                connection_redirect(invocation->argument);

        int r = db_new(1, DATABASE_TIMEOUT, &db);
        if (r >= 0)
                r = invocation->command(db, invocation->argument);
        sd_event_exit(task_event(), r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* PostgreSQL knows a local client by its user. */
static int become_database_owner(void) {
        const struct passwd *owner = getpwnam("postgres");
        if (!owner)
                return -ESRCH;
        if (getuid() == owner->pw_uid)
                return 0;

        return setgroups(0, NULL) < 0 || setgid(owner->pw_gid) < 0 ? negative_errno()
                                                                   : checked(setuid(owner->pw_uid));
}

int main(int argc, char **argv) {
        Invocation invocation = { .argument = argc > 2 ? argv[2] : NULL };

        if (argc == 2 && streq(argv[1], "migrate"))
                invocation.command = run_migrate;
        else if (argc == 3 && streq(argv[1], "install"))
                invocation.command = run_install;
        else if (argc == 2 && streq(argv[1], "seal"))
                invocation.command = run_seal;
        else if ((argc == 2 || argc == 3) && streq(argv[1], "admin-key"))
                invocation.command = run_admin_key;
        else if (argc == 3 && streq(argv[1], "revoke-keys"))
                invocation.command = run_revoke_keys;
        else {
                bool asked = argc == 2 && streq(argv[1], "--help");
                fputs(usage, asked ? stdout : stderr);
                return asked ? EXIT_SUCCESS : EXIT_FAILURE;
        }

        int r = become_database_owner();
        if (r < 0) {
                log_errno(r, "Run this as root, on the node");
                return EXIT_FAILURE;
        }

        return task_spawn(run, &invocation, NULL) >= 0 && sd_event_loop(task_event()) == 0 ? EXIT_SUCCESS
                                                                                           : EXIT_FAILURE;
}
