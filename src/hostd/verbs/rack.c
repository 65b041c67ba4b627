/* rack.c: the verbs that only a rack needs.
 *
 * ReadParcel and WriteParcel stream a directory of the pool to and from the object store. Each replies with a
 * socket for the stream and a pipe on which the outcome arrives as an int, and a child does the work.
 * CopyVolume turns a volume into a snapshot and back, so that it can travel the same way. Sweep removes what
 * a node still has after the rack has gone on without it. */
#include "hostd/verbs/verbs.h"

#include <limits.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "hostd/child.h"
#include "hostd/pool/pool.h"
#include "hostd/vmm/launch.h"
#include "lib/base/file.h"
#include "lib/host/jail.h"
#include "lib/host/parcel.h"

#define OUTCOME_FD STDOUT_FILENO

/* A name becomes a path in the pool, so it must be snapshots/<id>, templates/<digest> or kits/<digest>. */
static bool is_name(const char *name) {
        Uuid id;

        if (uuid_parse(startswith(name, "snapshots/"), &id) >= 0)
                return streq(startswith(name, "snapshots/"), id.text);
        return text_is_made_of(startswith(name, "templates/") ?: startswith(name, "kits/"), LOWER_HEX, 64,
                               64);
}

int verb_find(void *, const json_t *parameters, IpcReply *, Fault *) {
        const char *name = field_text(parameters, "name");

        return is_name(name) ? checked(access(FORMAT(POOL "/%s", name), F_OK)) : -EINVAL;
}

static int open_directory(const char *path) {
        return checked(open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int send_parcel(const char *path, int parent) {
        auto_fd int directory = open_directory(path);

        return directory < 0 ? directory : parcel_pack(directory, parent, STDIN_FILENO);
}

static int require_room(size_t bytes) {
        return room_require((int64_t) bytes, NULL);
}

/* Each try unpacks under a name of its own, since an earlier one whose caller has died may still be
 * running. */
static int receive_parcel(const char *path, int parent) {
        const char *partial = FORMAT("%s.%d.partial", path, getpid());

        int r = require_room(0);
        if (r >= 0)
                r = pool_make_directory(partial);

        auto_fd int directory = r < 0 ? r : open_directory(partial);

        r = directory < 0 ? directory : parcel_unpack(STDIN_FILENO, parent, directory, require_room);
        if (r >= 0 && renameat2(AT_FDCWD, partial, AT_FDCWD, path, RENAME_NOREPLACE) >= 0)
                return pool_sync(path);

        int failure = r < 0 ? r : errno == EEXIST ? 0 : negative_errno();
        (void) pool_remove(partial);
        return failure;
}

static _Noreturn void run_child(const json_t *parameters, int (*work)(const char *path, int parent), int data,
                                int outcome) {
        if (dup2(data, STDIN_FILENO) < 0 || dup2(outcome, OUTCOME_FD) < 0 || close_inherited() < 0)
                _exit(EXIT_FAILURE);

        int parent = field(parameters, "parent")
                             ? open_directory(FORMAT(POOL "/%s", field_text(parameters, "parent")))
                             : -EBADF;
        int r = parent < 0 && field(parameters, "parent")
                        ? parent
                        : work(FORMAT(POOL "/%s", field_text(parameters, "name")), parent);
        _exit(write_all(OUTCOME_FD, &r, sizeof(r)) < 0);
}

static int open_streams(const json_t *parameters, int (*work)(const char *path, int parent),
                        IpcReply *reply) {
        int ends[2];

        if (!is_name(field_text(parameters, "name")) ||
            (field(parameters, "parent") && !is_name(field_text(parameters, "parent"))))
                return -EINVAL;
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();

        auto_fd int data = ends[1];
        (void) ipc_reply_add_fd(reply, ends[0]);
        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();

        auto_fd int outcome = ends[1];
        (void) ipc_reply_add_fd(reply, ends[0]);

        int child = checked(fork());
        if (child == 0)
                run_child(parameters, work, data, outcome);
        return child < 0 ? child : reap_later(child);
}

int verb_read_parcel(void *, const json_t *parameters, IpcReply *reply, Fault *) {
        return open_streams(parameters, send_parcel, reply);
}

int verb_write_parcel(void *, const json_t *parameters, IpcReply *reply, Fault *) {
        return open_streams(parameters, receive_parcel, reply);
}

typedef struct Copy {
        Uuid volume, snapshot;
        int64_t size_mib;
        bool restores;
} Copy;

static int copy_work(const void *userdata) {
        const Copy *copy = userdata;

        if (copy->restores)
                return pool_reset_volume(copy->volume.text,
                                         POOL_PATH("snapshots", copy->snapshot.text, JAIL_DISK));

        int r = pool_make_volume(copy->volume.text, copy->size_mib);
        return r < 0 ? r
                     : pool_seal_drive(POOL_PATH("volumes", copy->volume.text, JAIL_DISK),
                                       copy->snapshot.text);
}

int verb_copy_volume(void *host, const json_t *parameters, IpcReply *, Fault *) {
        Copy copy = { .size_mib = CLAMP(field_int(parameters, "size_mib"), 1, DISK_MIB_MAX),
                      .restores = field_bool(parameters, "restores") };

        if (uuid_parse(field_text(parameters, "id"), &copy.volume) < 0 ||
            uuid_parse(field_text(parameters, "snapshot"), &copy.snapshot) < 0)
                return -EINVAL;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &((Host *) host)->locks, copy.volume.text);
        return run_in_child(copy_work, &copy);
}

static const char *const swept_areas[] = { "machines", "snapshots", "volumes" };

static int sweep_work(const void *parameters) {
        int r = 0;

        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(swept_areas); i++)
                r = pool_prune(FORMAT(POOL "/%s", swept_areas[i]), field(parameters, swept_areas[i]));
        return r;
}

int verb_sweep(void *userdata, const json_t *parameters, IpcReply *, Fault *) {
        Host *host = userdata;

        for (size_t i = 0; i < ELEMENTSOF(swept_areas); i++)
                if (!json_is_array(field(parameters, swept_areas[i])))
                        return -EINVAL;

        auto_dir DIR *machines = opendir(POOL "/machines");
        int r = machines ? 0 : negative_errno();
        for (const struct dirent *entry; r >= 0 && (entry = readdir(machines));) {
                Uuid id;

                if (uuid_parse(entry->d_name, &id) < 0 ||
                    (!field_bool(parameters, "ends_all") &&
                     array_has_text(field(parameters, "machines"), id.text)))
                        continue;

                auto_waiter Waiter lock;
                waiter_lock(&lock, &host->locks, id.text);
                r = end_vmm(host, id.text);
        }
        return r < 0 ? r : run_in_child(sweep_work, parameters);
}
