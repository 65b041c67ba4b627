/* parcel.h: how the nodes of a rack pass files to each other, through an S3-compatible object store.
 *
 * The words
 *   name     A directory of the pool whose files never change: snapshots/<id>, templates/<digest> or
 *            kits/<digest>. A name has the same contents on every node.
 *   parcel   One such directory in the object store, and its row in the table "parcels". It holds only the
 *            blocks that differ from its parent, which is the nearest directory that it was made from.
 *   part     One object of a parcel: 16 MiB of its stream, compressed and encrypted.
 *   holding  A row which says that a node's pool has a directory that no other row would lead the node to
 *            remove, such as a downloaded snapshot, or the machine of a sandbox that has moved away.
 *
 * Who does what
 *   space-worker  decides what to copy, and keeps the rows: upload.c, download.c, scrub.c and upkeep.c.
 *                 It never sees the bytes.
 *   space-store   (src/objstore) is started for each copy. It cuts the stream into parts, or checks and joins
 *                 them. It can reach the network, and cannot read the pool.
 *   space-hostd   packs a directory into the stream, or unpacks it. lib/host/parcel.h has the format, and
 *                 says why it is not that of "btrfs send".
 *
 * A suspend, from end to end
 *   1. The operation ends as soon as the snapshot is in the pool, and triggers the node's uploader.
 *   2. The uploader finds the snapshot in the view unstored_snapshots. It adds a parcel in the state
 *      'uploading', uploads the parent and the kit unless the store has them, has space-store put the parts,
 *      and marks the parcel 'ready' with their checksums.
 *   3. A trigger on parcels sets snapshots.stored_at. From then on the sandbox can wake on any node.
 *   4. That puts the sandbox's previous snapshot in the view old_snapshots, and its runner removes it.
 *   5. The upkeep task marks the parcels that no snapshot and no other parcel needs as 'doomed', and removes
 *      their objects and then their rows. One that a backup refers to is 'kept' until that backup is
 *      replaced.
 *
 * The scrub or a download that finds a part missing or changed marks the parcel 'damaged'. A node that still
 * has the directory then puts that part back. If it cannot make the same bytes again, it uploads the
 * directory as a new parcel with the same name.
 *
 * Locks
 *   worker->pool_locks orders this node's own tasks. A name is locked while it is downloaded, while a
 *   child is unpacked against it, and while it is removed. "upload of <name>" is locked for an upload, and
 *   ARRIVALS_LOCK as its comment says. Across the rack, lock_parcels() in the database keeps a parcel from
 *   being doomed between the insert of a child and that child's check that its parent is stored.
 *
 * On a node that stands alone the pool has all there is, and nothing is uploaded or downloaded. */
#pragma once

#include "lib/base/text.h"
#include "worker/worker.h"

#define SNAPSHOT_NAME(id) FORMAT("snapshots/%s", (id))

/* Held while a machine's or a volume's files are made from a snapshot, and while those of one that has left
 * are removed, since what has left may be on its way back. */
#define ARRIVALS_LOCK "arrivals"

/* The ID in a snapshot's name, or NULL for the name of a template or a kit. */
static inline const char *snapshot_id_in(const char *name) {
        return startswith(name, "snapshots/");
}

bool pool_has(const char *name);

/* Returns 1 if a parcel with that name is ready, or 0. */
int parcel_is_stored(Worker *worker, const char *name);

/* Calls space-store with the store's login. Consumes the parameters. */
int store_call(Worker *worker, const char *method, json_t *parameters, IpcReply *reply, Fault *fault);

/* The same for Put, Get, Mend or Remove, which take a row of parcels with its key. */
int parcel_call_store(Worker *worker, const char *method, const json_t *parcel, IpcReply *reply,
                      Fault *fault);

/* Marks a parcel ready, and dooms the damaged ones that it replaces. The outcome is Put's reply, or NULL to
 * keep the parts that the row has. Returns 0 if the parcel was doomed meanwhile. */
int parcel_mark_ready(Worker *worker, const json_t *parcel, const json_t *outcome);

/* Records that this node has the directory, if it is a snapshot. Kits and templates are pruned
 * without that. */
int holding_record(Worker *worker, const char *name);
