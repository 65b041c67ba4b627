/* rack.h: the verbs that a rack adds: directories of the pool on their way to and from the store, and what
 * a node must drop when the rack has gone on without it. */
#pragma once

#include "lib/ipc/ipc.h"

#define VERB(name) int name(void *host, const json_t *parameters, IpcReply *reply, Fault *fault)

/* A name is snapshots/<id>, templates/<digest> or kits/<digest>. It fails with ENOENT if the pool lacks that.
 */
VERB(verb_find);

/* Both take a name and perhaps a parent. They reply with the stream, and with a pipe that has the outcome, an
 * int. */
VERB(verb_read_parcel);
VERB(verb_write_parcel);

/* Takes a volume's id and a snapshot, which it makes of the volume. With "restores", the other way round. */
VERB(verb_copy_volume);

/* Removes the machines, snapshots and volumes that the arrays of those names leave out. With "ends_all", it
 * ends the other machines' VMs too. */
VERB(verb_sweep);
