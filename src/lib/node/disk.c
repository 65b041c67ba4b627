/* disk.c: lists, partitions and wipes disks, with sysfs, lsblk and sfdisk. */
#include "lib/node/disk.h"

#include <glob.h>
#include <libgen.h>
#include <poll.h>

#define LATE_DISKS_TIMEOUT (45 * SEC)
#define BLANK_BYTES MIB

Name system_disk(void) {
        Name name = {};

        (void) file_read_line(AT_FDCWD, SYSTEM_DISK_FILE, name.text, sizeof(name.text));
        return name;
}

int64_t disk_size(const char *disk) {
        int64_t sectors = 0;

        (void) file_read_number(AT_FDCWD, FORMAT("/sys/block/%s/size", disk), "", &sectors);
        return sectors * SECTOR;
}

/* Not every format has a signature that lsblk knows. */
static bool starts_blank(const char *name) {
        auto_fd int fd = open(FORMAT("/dev/%s", name), O_RDONLY | O_CLOEXEC);
        auto_free char *start = malloc(BLANK_BYTES);

        return fd >= 0 && start && read(fd, start, BLANK_BYTES) == BLANK_BYTES && start[0] == 0 &&
               memcmp(start, start + 1, BLANK_BYTES - 1) == 0;
}

static json_t *describe_contents(const json_t *device) {
        auto_json json_t *partitions = partitions_list(field_text(device, "name"), NULL);
        size_t count = json_array_size(partitions);

        for_each_item(partition, partitions) {
                if (startswith(field_text(partition, "label"), "space-node_"))
                        return json_string(HOLDS_A_NODE);
                if (startswith(field_text(partition, "label"), "space-pool-") && count == 1)
                        return json_string("a SPACE node's pool");
        }
        if (count > 0)
                return json_sprintf("%zu partition%s", count, count == 1 ? "" : "s");
        if (field(device, "fstype"))
                return json_sprintf("%s data", field_text(device, "fstype"));
        if (field(device, "pttype"))
                return json_string("a partition table");
        return starts_blank(field_text(device, "name")) ? json_null()
                                                        : json_string("data of an unknown kind");
}

int disks_list(json_t **ret, Fault *fault) {
        auto_buffer Buffer output = {};
        Name system = system_disk();

        (void) ATTEMPT("udevadm", "settle", "--timeout=60");
        int r = RUN_INTO(fault, &output, "lsblk", "--json", "--bytes", "--nodeps", "--output",
                         "NAME,TYPE,SIZE,MODEL,SERIAL,RO,RM,TRAN,FSTYPE,PTTYPE");
        if (r < 0)
                return r;

        auto_json json_t *listing = json_loads(buffer_data(&output), 0, NULL);
        *ret = json_array();
        for_each_item(device, field(listing, "blockdevices"))
                if (field_is(device, "type", "disk") && !field_bool(device, "ro") &&
                    field_int(device, "size") > 0)
                        json_array_append_new(
                                *ret, json_merge(json_pick(device, "name", "model", "serial"),
                                                 json_pack("{sO sb sb so}", "size_bytes",
                                                           field(device, "size"), "removable",
                                                           field_bool(device, "rm") ||
                                                                   field_is(device, "tran", "usb"),
                                                           "system", field_is(device, "name", system.text),
                                                           "contents", describe_contents(device))));
        return 0;
}

const json_t *disk_find(const json_t *disks, const char *wanted, const char *setting, Fault *fault) {
        auto_free char *path = wanted[0] == '/' ? realpath(wanted, NULL) : NULL;
        const char *name = path ? basename(path) : wanted;
        auto_buffer Buffer known = {};
        const json_t *found = NULL;
        size_t count = 0;

        for_each_item(disk, disks) {
                Name size = size_in_words(field_int(disk, "size_bytes"));

                if (strcasecmp(field_text_or(disk, "name", ""), name) == 0 ||
                    strcasecmp(field_text_or(disk, "serial", ""), wanted) == 0) {
                        found = disk;
                        count++;
                }
                (void) buffer_printf(&known, "%s%s (%s, serial %s)", known.size ? ", " : "",
                                     field_text(disk, "name"), size.text,
                                     field_text_or(disk, "serial", "unknown"));
        }
        if (count == 1)
                return found;

        fault_set(fault, FAULT_INVALID, "%s: this machine has %s disk %s; it has %s", setting,
                  count ? "more than one" : "no", wanted, known.size ? buffer_data(&known) : "none");
        fault_add_detail(fault, "field", setting);
        return NULL;
}

int disk_require_usable(const json_t *disk, int64_t min_bytes, bool may_erase, const char *setting,
                        Fault *fault) {
        Name size = size_in_words(field_int(disk, "size_bytes")), min = size_in_words(min_bytes);

        if (field_int(disk, "size_bytes") < min_bytes)
                return fail_field(fault, FAULT_INVALID, setting, "%s: %s has %s, and needs %s", setting,
                                  field_text(disk, "name"), size.text, min.text);
        if (field(disk, "contents") && !may_erase)
                return fail_field(fault, FAULT_PRECONDITION, setting,
                                  "%s: %s holds %s, and is overwritten only with erase = yes", setting,
                                  field_text(disk, "name"), field_text(disk, "contents"));
        return 0;
}

static json_t *describe_partition(char *directory) {
        char event[1024], *rest = event;
        const char *label = "";
        int64_t number, start, size;

        if (file_read(AT_FDCWD, FORMAT("%s/uevent", directory), event, sizeof(event)) < 0 ||
            file_read_number(AT_FDCWD, FORMAT("%s/partition", directory), "", &number) < 0 ||
            file_read_number(AT_FDCWD, FORMAT("%s/start", directory), "", &start) < 0 ||
            file_read_number(AT_FDCWD, FORMAT("%s/size", directory), "", &size) < 0)
                return NULL;
        for (const char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n"))
                if (startswith(line, "PARTNAME="))
                        label = line + strlen("PARTNAME=");

        const char *name = FORMAT("%s", basename(directory));
        return json_pack("{ss ss ss sI sI sI}", "name", name, "label", label, "disk",
                         basename(dirname(directory)), "number", (json_int_t) number, "start",
                         (json_int_t) start * SECTOR, "size", (json_int_t) size * SECTOR);
}

/* Returns the file that notes a partition's label. The kernel knows the labels that it read itself, but not
 * those of partitions that were added or renamed since. The name has the disk's sequence number, so that a
 * disk which is swapped in under the same name does not inherit the note. */
static Name label_note(const char *partition) {
        int64_t sequence = 0;
        Name path;

        (void) file_read_number(AT_FDCWD, FORMAT("/sys/class/block/%s/../diskseq", partition), "", &sequence);
        text_set(path.text, RUNTIME "/labels/%s.%d", partition, (int) sequence);
        return path;
}

static void correct_label(json_t *partition) {
        Name note = label_note(field_text(partition, "name"));
        char label[64];

        if (file_read_line(AT_FDCWD, note.text, label, sizeof(label)) >= 0)
                json_object_set_new(partition, "label", json_string(label));
}

json_t *partitions_list(const char *disk, const char *label_prefix) {
        auto_cleanup(globfree) glob_t found = {};
        json_t *partitions = json_array();

        (void) glob(FORMAT("/sys/block/%s/*/partition", disk ? disk : "*"), 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
                auto_json json_t *partition = describe_partition(dirname(found.gl_pathv[i]));
                if (!partition)
                        continue;

                correct_label(partition);
                if (!label_prefix || startswith(field_text(partition, "label"), label_prefix))
                        json_array_append(partitions, partition);
        }
        return partitions;
}

const json_t *partition_on(const json_t *partitions, const char *disk) {
        for_each_item(partition, partitions)
                if (field_is(partition, "disk", disk))
                        return partition;
        return NULL;
}

const json_t *partition_numbered(const json_t *partitions, int number) {
        for_each_item(partition, partitions)
                if (field_int(partition, "number") == number)
                        return partition;
        return NULL;
}

int system_partition_number(const char *disk, int role) {
        auto_json json_t *esps = partitions_list(disk, ESP_LABEL);
        return (int) field_int_or(json_array_get(esps, 0), "number", PARTITION_ESP) - PARTITION_ESP + role;
}

Name partition_path(const char *disk, int number) {
        auto_json json_t *partitions = partitions_list(disk, NULL);
        const json_t *partition = partition_numbered(partitions, number);
        Name path = {};

        if (partition)
                text_set(path.text, "%s", PARTITION_DEVICE(partition));
        return path;
}

usec_t late_disks_deadline(void) {
        static usec_t deadline;

        if (!deadline)
                deadline = after(LATE_DISKS_TIMEOUT);
        return deadline;
}

size_t partitions_await(const char *label_prefix, size_t count) {
        for (usec_t deadline = late_disks_deadline();; (void) poll(NULL, 0, 500)) {
                auto_json json_t *found = partitions_list(NULL, label_prefix);
                size_t missing = count - MIN(json_array_size(found), count);

                if (missing == 0 || monotonic() >= deadline)
                        return missing;
        }
}

bool partition_is_in_use(const char *name) {
        auto_cleanup(globfree) glob_t holders = {};
        return glob(FORMAT("/sys/class/block/%s/holders/*", name), 0, NULL, &holders) != GLOB_NOMATCH;
}

int disk_read_table(const char *disk, json_t **ret, Fault *fault) {
        const char *device = FORMAT("/dev/%s", disk);
        auto_buffer Buffer output = {};

        int r = RUN_INTO(fault, &output, "sfdisk", "--json", device);
        if (r < 0)
                return r;

        auto_json json_t *parsed = json_loads(buffer_data(&output), 0, NULL);
        const json_t *table = field(parsed, "partitiontable");
        for_each_item(entry, field(table, "partitions")) {
                /* The number follows the disk's name, after a "p" if that ends in a digit. */
                const char *suffix = startswith(field_text(entry, "node"), device) ?: "";

                json_object_update_new(
                        entry,
                        json_pack("{sI sI}", "number", strtoll(suffix + (*suffix == 'p'), NULL, 10),
                                  "size_bytes",
                                  (json_int_t) field_int(entry, "size") * field_int(table, "sectorsize")));
        }
        *ret = json_incref(field(table, "partitions"));
        return 0;
}

static int note_labels(const char *disk, Fault *fault) {
        auto_fd int directory = directory_ensure(AT_FDCWD, RUNTIME "/labels", 0700);
        auto_json json_t *table = NULL;

        int r = directory < 0 ? directory : disk_read_table(disk, &table, fault);
        for_each_item(entry, table) {
                Name note = label_note(field_text_or(entry, "node", "/dev/") + strlen("/dev/"));
                if (r >= 0)
                        r = file_replace(note.text, field_text_or(entry, "name", ""), 0600, 0);
        }
        return r;
}

int disk_partition(const char *disk, const char *script, const char *const *options, Fault *fault) {
        const char *argv[16] = { "sfdisk",      "--quiet",          "--lock",
                                 "--no-reread", "--no-tell-kernel", "--wipe-partitions=never" };
        const char *device = FORMAT("/dev/%s", disk);

        for (size_t count = 6; *options && count < ELEMENTSOF(argv) - 1; options++)
                argv[count++] = *options;

        int r = program_run(&(Program) { .argv = argv, .input = script }, fault);
        if (r >= 0)
                r = RUN(fault, "flock", device, "partx", "--update", device);
        (void) ATTEMPT("udevadm", "settle", "--timeout=60");
        return r < 0 ? r : note_labels(disk, fault);
}

int partition_relabel(const char *disk, int number, const char *label, Fault *fault) {
        return PARTITION(fault, disk, NULL, "--part-label", FORMAT("/dev/%s", disk), FORMAT("%d", number),
                         label);
}

int disk_format(const char *disk, const char *script, Fault *fault) {
        const char *device = FORMAT("/dev/%s", disk);

        int r = device_wipe(device, fault);
        (void) ATTEMPT("partx", "--delete", device);
        return r < 0 ? r : PARTITION(fault, disk, script, "--label", "gpt", device);
}

int partition_copy(const char *from, const char *to, Fault *fault) {
        return RUN(fault, "dd", FORMAT("if=%s", from), FORMAT("of=%s", to), "bs=4M", "iflag=direct",
                   "oflag=direct", "conv=fsync,nocreat", "status=none");
}

int device_wipe(const char *path, Fault *fault) {
        /* This covers a whole LUKS header, which holds the only copies of the partition's key. */
        static const size_t wiped = 16 * MIB;

        int r = RUN(fault, "wipefs", "--quiet", "--lock", "--all", path);
        if (r < 0)
                return r;

        auto_free char *zeros = calloc(1, wiped);
        auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
        r = !zeros || fd < 0 ? negative_errno() : write_all(fd, zeros, wiped);
        return fault_explain(fault, r < 0 ? r : checked(fsync(fd)), FORMAT("erase %s", path));
}
