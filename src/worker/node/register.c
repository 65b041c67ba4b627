/* register.c: the worker's first act: it measures the node, and tells the database that a new worker runs
 * there. */
#include "worker/node/register.h"

#include <glob.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"
#include "lib/base/setting.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "worker/node/cpu.h"
#include "worker/rack/member.h"

#define STATE_DIRECTORY "/var/lib/space/worker"

/* This much memory is kept from guests, for the daemons, PostgreSQL, the VMMs themselves and the
 * page cache. */
#define RESERVED_MEMORY_MIB 768
#define RESERVED_MEMORY_SHARE 10

#define SLOTS_PER_CPU 2

/* More saves than this only share the same bandwidth, and keep each guest paused for longer. */
#define SAVES_PER_DISK 4

/* This share of the slots is kept for organizations that hold none. */
#define NEWCOMERS_SHARE 8

/* At a shutdown, this many guests sync their disks for each one that is being saved. */
#define SHUTDOWN_TURNS_PER_SAVE 8

#define DISK_MIBPS_DEFAULT 250
#define DISK_IOPS_DEFAULT 10000

/* The node's ID is in a file of its own and is not the machine ID, since it must go wherever the state goes,
 * as into a backup. */
static int load_node_id(Uuid *ret) {
        char text[sizeof(ret->text)];

        int r = file_read(AT_FDCWD, STATE_DIRECTORY "/node-id", text, sizeof(text));
        if (r != -ENOENT)
                return r < 0 ? r : uuid_parse(text, ret);

        *ret = uuid_new();
        auto_fd int directory = open(STATE_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        auto_fd int fd = open(STATE_DIRECTORY "/node-id.new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
        if (directory < 0 || fd < 0 || dprintf(fd, "%s\n", ret->text) < 0 || fsync(fd) < 0 ||
            renameat(directory, "node-id.new", directory, "node-id") < 0)
                return negative_errno();
        return checked(fsync(directory));
}

static Semaphore fair_slots(size_t limit) {
        return (Semaphore) { .limit = limit, .reserved = limit > 2 ? MAX(limit / NEWCOMERS_SHARE, 1) : 0 };
}

static void size_slots(Worker *worker) {
        size_t starts = SLOTS_PER_CPU * (size_t) sysconf(_SC_NPROCESSORS_ONLN);
        size_t saves = MIN(SAVES_PER_DISK * (size_t) worker->disks, starts);

        worker->slots = fair_slots(starts);
        worker->save_slots = fair_slots(saves);
        worker->shutdown.turns.limit = SHUTDOWN_TURNS_PER_SAVE * saves;
}

static int load_disk_limits(DiskLimits *ret) {
        double mibps = DISK_MIBPS_DEFAULT, iops = DISK_IOPS_DEFAULT;

        if (setting_number("SPACE_SANDBOX_DISK_MIBPS", 1, 1e6, &mibps) < 0 ||
            setting_number("SPACE_SANDBOX_DISK_IOPS", 100, 1e8, &iops) < 0)
                return -EINVAL;

        *ret = (DiskLimits) { (int64_t) mibps, (int64_t) iops };
        return 0;
}

static int load_kit_and_templates(Worker *worker) {
        auto_cleanup(globfree) glob_t manifests = {};

        int r = file_read(AT_FDCWD, KIT_SOURCE "/id", worker->kit, sizeof(worker->kit));
        if (r < 0)
                return log_errno(r, "Cannot read " KIT_SOURCE "/id");
        if (glob(TEMPLATE_SOURCE "/*/template.json", 0, NULL, &manifests) != 0)
                return log_errno(-ENOENT, "There is no template in " TEMPLATE_SOURCE);

        worker->templates = json_array();
        for (size_t i = 0; i < manifests.gl_pathc; i++) {
                json_error_t error = {};
                if (json_array_append_new(worker->templates,
                                          json_load_file(manifests.gl_pathv[i], 0, &error)) < 0)
                        return log_errno(-EINVAL, "Cannot read %s (%s)", manifests.gl_pathv[i], error.text);
        }

        /* A template that names no other's image has a disk of its own. */
        for_each_item(template, worker->templates)
                if (!field(template, "image"))
                        json_object_set(template, "image", field(template, "digest"));
        return 0;
}

/* A container may use less than its machine has. Its cgroup says so if it has a limit, and a pod with none
 * is told what the kubelet leaves to pods. */
static double usable_memory_mib(void) {
        auto_json json_t *pod = json_load_file(POD_FILE, 0, NULL);
        int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), limit;

        if (file_read_number(AT_FDCWD, "/sys/fs/cgroup/memory.max", "", &limit) >= 0 && limit > 0)
                bytes = MIN(bytes, limit);
        return (double) MIN(bytes, field_int_or(pod, "memory_bytes", bytes)) / MIB;
}

static int measure_capacity(int64_t pool_mib, Shape *ret) {
        double installed = usable_memory_mib();
        double memory = MAX(installed - MAX(RESERVED_MEMORY_MIB, installed / RESERVED_MEMORY_SHARE), 0);
        double memory_overcommit = 1, cpu_overcommit = 16, disk_overcommit = 4;

        if (setting_number("SPACE_MEMORY_MIB", 0, 1 << 30, &memory) < 0 ||
            setting_number("SPACE_MEMORY_OVERCOMMIT", 0.01, 1000, &memory_overcommit) < 0 ||
            setting_number("SPACE_CPU_OVERCOMMIT", 0.01, 1000, &cpu_overcommit) < 0 ||
            setting_number("SPACE_DISK_OVERCOMMIT", 0.01, 1000, &disk_overcommit) < 0)
                return -EINVAL;

        *ret = (Shape) {
                .vcpu = (int64_t) ((double) sysconf(_SC_NPROCESSORS_ONLN) * cpu_overcommit),
                .memory_mib = (int64_t) (memory * memory_overcommit),
                .disk_mib = (int64_t) ((double) pool_mib * disk_overcommit),
        };
        return 0;
}

static int write_templates(Worker *worker) {
        return db_exec(worker->db,
                       SQL("INSERT INTO templates "
                           " (name, aliases, description, digest, disk_mib, default_user, manifest) "
                           "SELECT stock.*, manifest "
                           "FROM jsonb_array_elements($1) AS manifest, jsonb_to_record(manifest) AS stock "
                           " (name text, aliases jsonb, description text, digest text, "
                           "  disk_mib bigint, \"user\" text) "
                           "WHERE NOT manifest ? 'is_internal' "
                           "ON CONFLICT (name) DO UPDATE SET aliases = excluded.aliases, "
                           " description = excluded.description, digest = excluded.digest, "
                           " manifest = excluded.manifest, "
                           " disk_mib = excluded.disk_mib, default_user = excluded.default_user, "
                           " updated_at = CASE WHEN templates.digest = excluded.digest "
                           "  THEN templates.updated_at ELSE now() END",
                           worker->templates));
}

static int write_node_templates(void *userdata) {
        Worker *worker = userdata;

        int r = db_queue(worker->db, SQL("DELETE FROM node_templates WHERE node_id = $1", worker->node.text));
        return r < 0 ? r
                     : db_queue(worker->db, SQL("INSERT INTO node_templates "
                                                "SELECT $1, manifest->>'name', manifest->>'digest', manifest "
                                                "FROM jsonb_array_elements($2) AS manifest",
                                                worker->node.text, worker->templates));
}

static int write_rows(Worker *worker, Shape capacity) {
        auto_json json_t *node = NULL;

        int r = write_templates(worker);
        if (r >= 0)
                r = db_row(worker->db, &node,
                           SQL("INSERT INTO nodes (id, vcpu, memory_mib, disk_mib, cpu_features) "
                               "VALUES ($1, $2, $3, $4, $5) "
                               "ON CONFLICT (id) DO UPDATE SET generation = nodes.generation + 1, "
                               " ready = false, vcpu = $2, memory_mib = $3, disk_mib = $4, cpu_features = $5 "
                               "RETURNING lock_key",
                               worker->node.text, capacity.vcpu, capacity.memory_mib, capacity.disk_mib,
                               worker->cpu_features));

        /* Base snapshots that need a feature which the CPU has lost are retired, and built anew on demand. */
        if (r >= 0)
                r = db_exec(worker->db, SQL("UPDATE snapshots SET cpu = '' "
                                            "WHERE kind = 'base' AND node_id = $1 AND NOT cpu_features <@ $2",
                                            worker->node.text, worker->cpu_features));
        if (r >= 0)
                r = db_transact(worker->db, write_node_templates, worker);
        if (r >= 0)
                r = member_register(worker);

        /* The last worker's spares are retired before this one takes its lock, since a create takes a spare
         * only while that lock is held. */
        if (r >= 0)
                r = db_exec(worker->db,
                            SQL("UPDATE spares SET stage = 'retired' WHERE node_id = $1", worker->node.text));

        /* Any operation that is running now was begun by a worker that is gone. */
        if (r >= 0)
                r = db_exec(worker->db,
                            SQL("UPDATE operations SET state = 'queued', updated_at = now() "
                                "WHERE state = 'running' AND completed_at IS NULL "
                                " AND sandbox_id IN (SELECT id FROM sandboxes WHERE node_id = $1)",
                                worker->node.text));
        return r < 0 ? log_errno(r, "Cannot register the node") : (int) field_int(node, "lock_key");
}

int node_register(Worker *worker, Hardware *ret_hardware) {
        auto_reply IpcReply host = {};
        Fault fault = {};
        Shape capacity;

        int r = load_node_id(&worker->node);
        if (r < 0)
                return log_errno(r, "Cannot keep the node's ID in " STATE_DIRECTORY);

        r = host_call(HOSTD_METHOD("Describe"), json_object(), &host, &fault);
        if (r < 0)
                return log_errno(r, "Cannot reach space-hostd");

        *ret_hardware = (Hardware) { .virtualization = cpu_can_virtualize(),
                                     .kvm = field_bool(host.body, "has_kvm") };
        text_set(worker->cpu, "%s", cpu_model().text);
        worker->cpu_features = cpu_features();
        worker->disks = MAX(field_int(host.body, "disks"), 1);
        size_slots(worker);

        r = worker->cpu_features ? load_disk_limits(&worker->disk_limits) : -ENOMEM;
        if (r >= 0)
                r = load_kit_and_templates(worker);
        if (r >= 0)
                r = member_reconcile(worker);
        if (r >= 0)
                r = measure_capacity(field_int(host.body, "pool_mib"), &capacity);
        return r < 0 ? r : write_rows(worker, capacity);
}
