/* backup.c: makes a backup. It clones the node into a read-only subvolume, which takes only moments, and
 * streams that afterwards. */
#include "upgrade/backup.h"

#include <btrfsutil.h>
#include <sys/stat.h>

#include "lib/base/version.h"
#include "lib/host/room.h"
#include "lib/node/job.h"

#define CAPTURE POOL "/.backup/" BACKUP_SUBVOLUME

json_t *directory_names(const char *path, const char *const *except) {
        auto_dir DIR *directory = opendir(path);
        json_t *names = json_array();

        for (const struct dirent *entry; directory && (entry = readdir(directory));)
                if (entry->d_name[0] != '.' && !str_in_list(entry->d_name, except))
                        json_array_append_new(names, json_string(entry->d_name));
        return names;
}

void backup_tidy(void) {
        static const char *const directories[] = { POOL "/.backup", POOL "/.received" };

        for (size_t i = 0; i < ELEMENTSOF(directories); i++) {
                (void) btrfs_util_delete_subvolume(FORMAT("%s/" BACKUP_SUBVOLUME, directories[i]), 0);
                if (rmdir(directories[i]) < 0 && errno != ENOENT)
                        (void) ATTEMPT("rm", "--recursive", "--force", directories[i]);
        }
}

static int capture_database(Fault *fault) {
        auto_fd int fd = checked(open(CAPTURE "/database.tar", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));

        return fd < 0 ? fd
                      : program_run(
                                &(Program) { .argv = ARGV("/usr/lib/postgresql/17/bin/pg_basebackup",
                                                          "--pgdata=-", "--format=tar", "--wal-method=fetch",
                                                          "--checkpoint=fast", "--no-manifest"),
                                             .out = fd,
                                             .uid = POSTGRES_ID,
                                             .watch = room_watch },
                                fault);
}

static int capture_files(bool with_pool, Fault *fault) {
        auto_json json_t *areas = with_pool ? directory_names(POOL, ARGV("jail")) : NULL;
        auto_json json_t *own =
                directory_names(STATE, ARGV("pool", "postgresql", "node", "journal", "lost+found"));

        int r = RUN(fault, "mkdir", "--parents", CAPTURE "/pool", CAPTURE "/state/node");
        for_each_text(area, areas)
                if (r >= 0)
                        r = RUN(fault, "cp", "--archive", "--reflink=always", FORMAT(POOL "/%s", area),
                                CAPTURE "/pool");
        for_each_text(name, own)
                if (r >= 0)
                        r = RUN(fault, "cp", "--archive", FORMAT(STATE "/%s", name), CAPTURE "/state");
        return r < 0 ? r : RUN(fault, "cp", "--archive", SETTINGS_FILE, IDENTITY, CAPTURE "/state/node");
}

/* Captures while the worker is stopped, and after a restart has ended hostd's work. Both are safe to stop at
 * any point, so the pool and the database match as they would after a crash. */
static int capture_at_rest(Fault *fault) {
        (void) ATTEMPT("systemd-run", "--quiet", "--collect", "--unit=space-backup-resume",
                       "--on-active=30min", "--description=Resume after a backup that died", "systemctl",
                       "start", "space-worker.service");

        int r = RUN(fault, "systemctl", "stop", "space-worker.socket", "space-worker.service");
        if (r >= 0)
                r = RUN(fault, "systemctl", "try-restart", "space-hostd.service");
        if (r >= 0)
                r = capture_database(fault);
        if (r >= 0)
                r = capture_files(true, fault);

        if (ATTEMPT("systemctl", "start", "space-worker.service"))
                (void) ATTEMPT("systemctl", "stop", "space-backup-resume.timer");
        return r;
}

static int capture_without_pool(Fault *fault) {
        int r = capture_database(fault);

        if (r >= 0)
                r = capture_files(false, fault);
        return r < 0 ? r
                     : file_replace(FORMAT(CAPTURE "/state%s", startswith(DISKS_GONE_FLAG, STATE)), "", 0644,
                                    0);
}

int backup_capture(bool with_pool, Fault *fault) {
        auto_json json_t *description =
                json_pack("{si ss}", "format", BACKUP_FORMAT, "version", release_version());

        backup_tidy();
        node_job_step("capturing", -1);
        int r = mkdir(POOL "/.backup", 0700) < 0 ||
                                btrfs_util_create_subvolume(CAPTURE, 0, NULL, NULL) != BTRFS_UTIL_OK
                        ? negative_errno()
                        : 0;
        if (r >= 0)
                r = file_replace_json(CAPTURE "/backup.json", description);
        if (r >= 0)
                r = with_pool ? capture_at_rest(fault) : capture_without_pool(fault);
        if (r >= 0 && (btrfs_util_sync(POOL) != BTRFS_UTIL_OK ||
                       btrfs_util_set_subvolume_read_only(CAPTURE, true) != BTRFS_UTIL_OK))
                r = negative_errno();
        if (r < 0)
                backup_tidy();
        return fault_explain(fault, r, "capture the node in its pool");
}

int backup_send(int fd, const char *passphrase, Fault *fault) {
        Program stages[] = {
                { .argv = ARGV("btrfs", "--quiet", "send", CAPTURE) },
                { .argv = ARGV("zstd", "--quiet", "-1", "--threads=2") },
                { .argv = GPG_ARGV("--symmetric", "--cipher-algo=AES256", "--compress-algo=none",
                                   "--s2k-digest-algo=SHA512", "--s2k-count=65011712"),
                  .secret = passphrase,
                  .out = fd },
        };
        struct stat destination;

        /* A rack's backup goes to a file in the pool, so the pool's room is watched. If that ends the first
         * stage, the others follow. */
        if (fstat(fd, &destination) >= 0 && S_ISREG(destination.st_mode))
                stages[0].watch = room_watch;

        node_job_step("sending", -1);
        int r = program_pipeline(stages, ELEMENTSOF(stages), fault);
        backup_tidy();
        return r == -EPIPE ? fail(fault, FAULT_RUNTIME, "the client stopped reading") : r;
}
