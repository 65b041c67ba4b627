/* restore.c: restores a backup. It is first received beside the node's own data. Renaming it from RECEIVED to
 * RESTORING is the point of no return: from then on restore_resume() is repeated, across reboots, until it
 * has completed. */
#include <btrfsutil.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/base/version.h"
#include "lib/node/apply.h"
#include "lib/node/job.h"
#include "lib/node/member.h"
#include "upgrade/backup.h"
#include "upgrade/slots.h"

#define RECEIVED POOL "/.received"
#define RESTORING POOL "/.restoring"
#define SOURCE RESTORING "/" BACKUP_SUBVOLUME

static int count_rows(const char *rows, Fault *fault) {
        auto_buffer Buffer count = {};

        int r = program_run(&(Program) { .argv = ARGV("/usr/lib/postgresql/17/bin/psql", "-XAtc",
                                                      FORMAT("SELECT count(*) FROM %s", rows), "space"),
                                         .output = &count,
                                         .uid = POSTGRES_ID },
                            fault);
        return r < 0 ? r : (int) strtol(buffer_data(&count), NULL, 10);
}

/* A pod is always in a rack, even the only one of a new release. */
static bool is_only_pod(void) {
        return file_exists(POD_FILE) && file_exists(HOSTS_DATABASE_FLAG) &&
               count_rows("nodes WHERE removed_at IS NULL", &(Fault) {}) == 1;
}

int restore_check(bool may_erase, Fault *fault) {
        if (!is_mount_point(POOL))
                return fail(fault, FAULT_PRECONDITION, "the pool is not mounted");
        if (node_is_member() && !is_only_pod())
                return fail(fault, FAULT_PRECONDITION, "a node of a rack cannot be restored; reset it first");

        int r = may_erase ? 0 : count_rows("sandboxes WHERE state <> 'deleted'", fault);
        if (r > 0)
                return fail(fault, FAULT_PRECONDITION,
                            "a restore would destroy this node's sandboxes (%d); it needs erase for that", r);
        return r;
}

/* The backup's copy of a file of the state. */
#define IN_BACKUP(backup, path) FORMAT(backup "/" BACKUP_SUBVOLUME "/state%s", &(path)[strlen(STATE)])

/* A pod keeps its own ID, which comes from its name: with the ID of the backup's node, it could meet a pod
 * that has that one too. Any node can carry on with a rack's backup, but the files of a pool belong to one.
 */
static int check_suits_pod(Fault *fault) {
        Uuid own, saved = {};

        int r = node_read_id(&own, fault);
        (void) file_read_line(AT_FDCWD, IN_BACKUP(RECEIVED, NODE_ID_FILE), saved.text, sizeof(saved.text));
        if (r >= 0 && !file_exists(IN_BACKUP(RECEIVED, DISKS_GONE_FLAG)) && !streq(own.text, saved.text))
                return fail(fault, FAULT_PRECONDITION,
                            "the backup is of another node; a pod takes only its own, or a rack's");
        return r;
}

static int check_received(Fault *fault) {
        auto_json json_t *description = json_load_file(RECEIVED "/" BACKUP_SUBVOLUME "/backup.json", 0, NULL);
        const char *version = field_text(description, "version");

        if (!version || !file_exists(RECEIVED "/" BACKUP_SUBVOLUME "/database.tar"))
                return fail(fault, FAULT_INVALID, "this is not a backup of a SPACE node");
        if (field_int(description, "format") > BACKUP_FORMAT || version_is_newer(version, release_version()))
                return fail(fault, FAULT_PRECONDITION,
                            "the backup is of release %s, and the node runs %s; upgrade the node first",
                            version, release_version());
        return 0;
}

int restore_receive(int fd, const char *passphrase, Fault *fault) {
        Program stages[] = {
                { .argv = GPG_ARGV("--decrypt"), .secret = passphrase, .in = fd },
                { .argv = ARGV("zstd", "--quiet", "--decompress") },
                { .argv = ARGV("btrfs", "--quiet", "receive", "--chroot", RECEIVED) },
        };

        backup_tidy();
        node_job_step("receiving", -1);
        int r = fault_explain(fault, checked(mkdir(RECEIVED, 0700)), "write to the pool");
        if (r < 0)
                return r;

        r = program_pipeline(stages, ELEMENTSOF(stages), fault);
        if (r < 0) {
                if (strstr(fault->message, "Bad session key"))
                        r = fail(fault, FAULT_INVALID, "the passphrase is wrong");
                else if (strstr(fault->message, strerror(ENOSPC)))
                        r = fail(fault, FAULT_NEVER_FITS, "the backup does not fit in this node's pool");
                else
                        r = fail(fault, FAULT_INVALID,
                                 "the backup is damaged, cut short, or no backup at all (%s)",
                                 fault->message);
        }
        if (r >= 0)
                r = check_received(fault);
        if (r >= 0 && file_exists(POD_FILE))
                r = check_suits_pod(fault);
        if (r < 0)
                backup_tidy();
        return r;
}

/* Copies one area of the pool into place. */
static int commit_area(const char *area, Fault *fault) {
        const char *target = FORMAT(POOL "/%s", area);

        int r = checked(mkdir(target, 0700));
        return r < 0 ? r
                     : RUN(fault, "cp", "--archive", "--reflink=always", FORMAT(SOURCE "/pool/%s/.", area),
                           target);
}

static int commit_pool(Fault *fault) {
        auto_json json_t *old = directory_names(POOL, ARGV("jail")),
                         *areas = directory_names(SOURCE "/pool", ARGV("jail"));
        int r = 0;

        for_each_text(area, old)
                if (r >= 0)
                        r = RUN(fault, "rm", "--recursive", "--force", FORMAT(POOL "/%s", area));
        for_each_text(area, areas)
                if (r >= 0)
                        r = commit_area(area, fault);
        return r;
}

static int commit_database(Fault *fault) {
        int r = RUN(fault, "rm", "--recursive", "--force", STATE "/postgresql");
        if (r >= 0)
                r = RUN(fault, "install", "--directory", "--owner=postgres", "--group=postgres", "--mode=700",
                        STATE "/postgresql", DATABASE_DIRECTORY);
        return r < 0 ? r
                     : RUN(fault, "tar", "--extract", "--file", SOURCE "/database.tar", "--directory",
                           DATABASE_DIRECTORY);
}

/* Of the two directories that say which node this is, a pod takes only these files. */
static int commit_beside_identity(Fault *fault) {
        static const char *const paths[] = { RACK_CA_FILE, DISKS_GONE_FLAG };
        int r = 0;

        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(paths); i++)
                if (file_exists(IN_BACKUP(RESTORING, paths[i])))
                        r = RUN(fault, "cp", "--archive", IN_BACKUP(RESTORING, paths[i]), paths[i]);
        return r;
}

static int commit_state(Fault *fault) {
        bool is_pod = file_exists(POD_FILE);
        auto_json json_t *names =
                directory_names(SOURCE "/state", is_pod ? ARGV("node", "rack", "worker") : ARGV("node"));
        auto_json json_t *saved = json_load_file(SOURCE "/state/node/settings.json", 0, NULL),
                         *own = node_stored_settings();

        /* The network's settings stay this machine's, since another's cards and addresses would cut it
         * off. */
        auto_json json_t *settings =
                json_merge(settings_without(saved, node_is_appliance() ? SETTING_NETWORK : SETTING_APPLIANCE),
                           settings_with(own, SETTING_NETWORK));

        int r = RUN(fault, "rm", "--recursive", "--force", IDENTITY, ADMIN_KEY_UNSEEN, STATE "/node.conf");
        if (r >= 0)
                r = RUN(fault, "cp", "--archive", SOURCE "/state/node/identity", IDENTITY);
        for_each_text(name, names)
                if (r >= 0)
                        r = RUN(fault, "cp", "--archive", "--remove-destination",
                                FORMAT(SOURCE "/state/%s", name), STATE);
        if (r >= 0 && is_pod)
                r = commit_beside_identity(fault);
        return r < 0 || file_exists(SETTINGS_GIVEN_FLAG) ? r : file_replace_json(SETTINGS_FILE, settings);
}

int restore_resume(Fault *fault) {
        if (!file_exists(RESTORING))
                return 0;

        log_info("Restoring a backup");
        int r = commit_pool(fault);
        if (r >= 0)
                r = commit_database(fault);
        if (r >= 0)
                r = commit_state(fault);
        if (r >= 0)
                r = RUN(fault, "sync", "--file-system", STATE, POOL);
        if (r >= 0)
                r = rename(RESTORING, RECEIVED) < 0 || btrfs_util_sync(POOL) != BTRFS_UTIL_OK
                            ? negative_errno()
                            : 0;
        backup_tidy();
        return fault_explain(fault, r, "restore the backup");
}

int restore_apply(Fault *fault) {
        int r = node_stop_services(fault);
        if (r >= 0)
                r = rename(RECEIVED, RESTORING) < 0 || btrfs_util_sync(POOL) != BTRFS_UTIL_OK
                            ? negative_errno()
                            : restore_resume(fault);

        /* The services must not start on half of a restore. The next boot completes it. */
        if (r < 0 && file_exists(RESTORING))
                return r;

        auto_json json_t *settings = node_stored_settings();
        if (r >= 0)
                r = apply_change(settings, settings, fault);
        (void) ATTEMPT("systemctl", "try-restart", "--no-block", "ssh.service", "systemd-timesyncd.service");
        return ATTEMPT("systemctl", "start", "space.target") || r < 0
                       ? r
                       : fail(fault, FAULT_RUNTIME, "the node's services did not start");
}
