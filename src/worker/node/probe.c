/* probe.c: tries the best driver that the node may use, and falls back to emulation where that is allowed. */
#include "worker/node/probe.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "worker/snapshots/base.h"

#define DEFAULT_TEMPLATE "seed"

static const char *wanted_driver(void) {
        const char *name = getenv("SPACE_DRIVER");
        return name && name[0] ? name : "auto";
}

int probe_check_setting(void) {
        if (!STR_IN_SET(wanted_driver(), "auto", DRIVER_FIRECRACKER, DRIVER_QEMU_KVM, DRIVER_QEMU))
                return log_errno(-EINVAL,
                                 "SPACE_DRIVER in node.conf is \"%s\", "
                                 "and must be auto, firecracker, qemu-kvm or qemu",
                                 wanted_driver());
        return 0;
}

bool probe_may_emulate(void) {
        return !STR_IN_SET(wanted_driver(), DRIVER_FIRECRACKER, DRIVER_QEMU_KVM);
}

static int boot_default_base(Worker *worker, const Driver *driver, Fault *fault) {
        static const Shape shape = { DEFAULT_VCPU, DEFAULT_MEMORY_MIB, DEFAULT_DISK_MIB };
        auto_snapshot Snapshot base = {};

        int r = host_call(HOSTD_METHOD("Import"), json_pack("{ss}", "digest", worker->kit), NULL, fault);
        for_each_item(template, worker->templates)
                if (r >= 0 && field_is(template, "name", DEFAULT_TEMPLATE))
                        r = base_acquire(
                                worker, driver,
                                &(BaseKey) { field_text(template, "digest"), template, shape, false }, &base,
                                fault);
        if (r < 0)
                fault_ensure(fault, r);
        return r;
}

static const char *kvm_obstacle(const Driver *driver, Hardware hardware) {
        if (driver == &firecracker_driver && access(KIT_SOURCE "/firecracker", X_OK) < 0)
                return "this node was built without Firecracker";
        if (!hardware.virtualization)
                return "the CPU offers no hardware virtualization (vmx or svm)";
        return hardware.kvm ? NULL : "there is no usable /dev/kvm";
}

static int has_run_firecracker(Worker *worker) {
        return db_exec(worker->db,
                       SQL("SELECT FROM snapshots WHERE node_id = $1 AND driver = $2 AND ready LIMIT 1",
                           worker->node.text, DRIVER_FIRECRACKER));
}

int probe_choose_driver(Worker *worker, Hardware hardware) {
        const Driver *driver =
                streq(wanted_driver(), DRIVER_QEMU_KVM) ? &qemu_kvm_driver : &firecracker_driver;
        const char *obstacle =
                streq(wanted_driver(), DRIVER_QEMU) ? "SPACE_DRIVER says so" : kvm_obstacle(driver, hardware);
        char reason[1024] = "KVM works";
        Fault fault = {};

        int r = obstacle ? fail(&fault, FAULT_RUNTIME, "%s", obstacle)
                         : boot_default_base(worker, driver, &fault);

        /* A boot that fails where Firecracker has worked is a fault to report, not a reason to
         * isolate less. */
        if (r < 0 && probe_may_emulate() &&
            (obstacle || (fault.kind == FAULT_RUNTIME && has_run_firecracker(worker) == 0))) {
                text_set(reason, "%s%s; emulation is slow, and is not a security boundary",
                         obstacle ? "" : "Firecracker could not boot a guest: ", fault.message);
                driver = &qemu_driver;
                fault = (Fault) {};
                r = boot_default_base(worker, driver, &fault);
        }
        if (r < 0)
                text_set(reason, "%s cannot boot a guest: %s", driver->name, fault.message);
        log_line(driver != &qemu_driver && r >= 0 ? LOG_INFO : LOG_WARNING, 0, "The driver is %s: %s",
                 driver->name, reason);

        /* Operations run even if no guest boots: sandboxes can be deleted, and creates fail with
         * the reason. */
        worker->driver = driver;
        text_make_printable(text_set(worker->boot_failure, "%s", r < 0 ? reason : ""));
        wait_queue_wake(&worker->progress);

        int stored = db_exec(worker->db,
                             SQL("UPDATE nodes SET driver = $2, driver_reason = $3, ready = $4 WHERE id = $1",
                                 worker->node.text, driver->name, reason, r >= 0));
        return r < 0 ? r : MIN(stored, 0);
}
