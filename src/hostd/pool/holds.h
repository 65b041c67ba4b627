/* holds.h: holds the VMs that write while the pool is low, and releases them when it has room again.
 *
 * A hold is the freezer of the VM's cgroup. So it works for any VMM and any machine (a sandbox's, a build's,
 * a spare or a base), a held VM can still be killed, and the hold outlasts every daemon.
 *
 * The pool is low while less than its reserve is left. From that moment the bytes that each VMM writes are
 * counted, and each may write an equal share of what remains of the reserve's upper half. The fastest growers
 * use up their shares first, and a guest that only reads or computes is never held.
 *
 * Before it comes to that, the worker may name the machines of an organization that crowds the pool. Those
 * are treated as if the pool were low and their shares the smallest, while all others go on as usual.
 *
 * All this depends on looking often enough, so it only keeps the reserve. What keeps errors from the guests
 * is the write guard (see guard.h), which freezes the same cgroup. Its holds are found and released here too.
 */
#pragma once

#include "hostd/host.h"
#include "lib/ipc/ipc.h"

/* Also starts the compaction of drives, which follows the room that is measured here. */
int holds_start(Host *host);

/* Returns -ENOSPC, with the fault filled in, if the machine's VM is frozen and so would not answer. */
int holds_require_thawed(const Host *host, const char *machine, Fault *fault);

/* What the worker asks for before it has a VM write for an operation. */
typedef struct ClaimRequest {
        Uuid machine;
        int64_t bytes;        /* The VM runs, even if it is held, until it has written this much. */
        bool is_promised;     /* For a save: the bytes must fit, and nobody else gets them. */
        bool may_use_reserve; /* This is for work that ends the VM or puts it to rest. */
} ClaimRequest;

/* Returns a descriptor, and the claim lasts until that is closed. A promise that would fit but for other
 * promises waits for them to end. */
int holds_claim(Host *host, const ClaimRequest *request, Fault *fault);

/* Replies with the pool's room and the held machines once they differ from the caller's "revision", or else
 * within seconds of a change in the free room. It also takes the machines that crowd the pool. */
int verb_watch_pool(void *host, const json_t *parameters, IpcReply *reply, Fault *fault);
