/* verbs.h: the handlers of space-hostd's verbs. lib/ipc/host_interface.c documents their parameters.
 *
 * Before a handler runs, sd-varlink has checked the names and types of the parameters, and lib/ipc has
 * checked the caller. The handler must still check every value, since IDs become paths that root opens. Every
 * verb must be safe to repeat, because a caller sends it again when the daemon has restarted. */
#pragma once

#include "hostd/host.h"
#include "lib/ipc/ipc.h"

extern const IpcMethod host_verbs[];

#define VERB(name) int name(void *host, const json_t *parameters, IpcReply *reply, Fault *fault)

/* arguments.c */

/* The arguments that many verbs share, after their checks. Those that were not given are empty. */
typedef struct Arguments {
        Uuid machine, snapshot;
        Slots slots;
        pid_t vmm;
        const json_t *all;
} Arguments;

enum {
        NEEDS_MACHINE = 1 << 0,
        NEEDS_SNAPSHOT = 1 << 1,
};

bool is_digest(const char *text);

/* True if the value is at least 1 and at most max. */
bool is_within(int64_t value, int64_t max);

/* Checks the machine, the snapshot, the volumes and the drive. needs says which of the IDs must be there. */
int parse_arguments(const json_t *parameters, int needs, Arguments *ret);

/* Checks the arguments and passes them to the work, in a child. It holds the machine's lock meanwhile, or the
 * snapshot's if the verb needs no machine. With end_first, it ends the machine's VM before the work. */
int locked_disk_work(Host *host, const json_t *parameters, int needs, bool end_first,
                     int (*work)(const void *arguments));

/* vm.c */
VERB(verb_launch);
VERB(verb_connect);
VERB(verb_open_socket);
VERB(verb_list_gateways);
VERB(verb_kill_gateway);
VERB(verb_set_cpu);
VERB(verb_limit_writes);
VERB(verb_measure_vmm);
VERB(verb_kill);
VERB(verb_remove_machine);

/* drives.c */
VERB(verb_prepare_save);
VERB(verb_discard_save);
VERB(verb_seal);
VERB(verb_reset_disk);
VERB(verb_remove_snapshot);
VERB(verb_punch);
VERB(verb_grow);
VERB(verb_fill_scratch);

/* pool.c */
VERB(verb_describe);
VERB(verb_import);
VERB(verb_prune);
VERB(verb_check_room);
VERB(verb_claim_room);
VERB(verb_measure);
VERB(verb_make_volume);
VERB(verb_remove_stored);
VERB(verb_write_blob);
VERB(verb_read_blob);

/* rack.c */
VERB(verb_find);
VERB(verb_read_parcel);
VERB(verb_write_parcel);
VERB(verb_copy_volume);
VERB(verb_sweep);
