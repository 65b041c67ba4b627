/* checkup.c: asks the guest for the time, and if it does not answer, asks the VMM whether it lives.
 *
 * A guest that does not answer is its owner's matter: it may be busy, or have cut its agent off. A VMM that
 * does not answer can no longer be paused or saved, and holds its memory for nothing. Firecracker can get
 * there by a deadlock in a signal handler. Ending it is a power cut for the guest, so a VMM is spared for as
 * long as it reads, writes, waits for a disk or is held. */
#include "worker/operations/checkup.h"

#include "lib/base/log.h"
#include "worker/guest/clock.h"
#include "worker/operations/execute.h"
#include "worker/operations/job_vm.h"

/* Both are multiples of the setting guest_timeout. By default they come to five minutes and to two. */
#define INTERVAL_FACTOR 10
#define HANG_FACTOR 4

#define ACTIVATION_INTERVAL HOUR

void checkup_schedule(const Worker *worker, Checkups *checkups) {
        usec_t half = worker->guest_timeout * INTERVAL_FACTOR / 2;

        /* Sandboxes that were created together are spread out. */
        checkups->due_at = after(half + arc4random_uniform((uint32_t) (half / MSEC)) * MSEC);
}

/* Returns 0 if the guest has answered, whatever it said. */
static int correct_clock(Job *job, Checkups *checkups, const atomic_bool *interrupt) {
        int r = guest_correct_clock(job->vm, &job->sandbox, interrupt);

        /* The agents of earlier releases take the time only with an activation, which steps their clocks. */
        if (r == -EOPNOTSUPP && monotonic() >= checkups->activate_at) {
                checkups->activate_at = after(ACTIVATION_INTERVAL);
                (void) thaw_guest(job, &(Fault) {});
        }
        return r == -EOPNOTSUPP || r == -EREMOTE ? 0 : r;
}

/* A stopped VMM's socket takes no more connections once its queue is full. Any other error is an answer of
 * sorts, or is none of the VMM's doing. */
static bool vmm_is_silent(Vm *vm) {
        int r = vm_ping(vm);

        return r == -ETIMEDOUT || r == -EAGAIN;
}

int checkup_run(Job *job, Checkups *checkups, const atomic_bool *interrupt) {
        usec_t timeout = job->worker->guest_timeout;

        if (checkups->generation != job->sandbox.generation)
                *checkups = (Checkups) { .generation = job->sandbox.generation };

        bool runs = job->sandbox.state == STATE_RUNNING && !sandbox_is_held(&job->sandbox);
        int r = runs ? correct_clock(job, checkups, interrupt) : -EHOSTUNREACH;
        if (r == -EINTR)
                return 0;
        if (r >= 0 || !vmm_is_silent(job->vm)) {
                checkups->silent_since = 0;
                checkup_schedule(job->worker, checkups);
                return 0;
        }

        if (vm_makes_progress(job->vm) != 0 || checkups->silent_since == 0)
                checkups->silent_since = monotonic();
        checkups->due_at = after(timeout / 2);
        if (monotonic() - checkups->silent_since < HANG_FACTOR * timeout)
                return 0;

        log_warning("The VMM of the sandbox %s hangs, and is ended", job->sandbox.id.text);
        r = record_vm_exit(job, "its VMM hung, and the node ended it");
        return r < 0 ? r : 1;
}
