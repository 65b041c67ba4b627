/* image.c: finds a template's image, and gets it into the pool. */
#include "worker/snapshots/image.h"

#include "lib/host/jail.h"
#include "worker/rack/download.h"
#include "worker/vmm/driver.h"

json_t *stock_template(const Worker *worker, const char *digest) {
        for_each_item(template, worker->templates)
                if (field_is(template, "digest", digest))
                        return template;
        return NULL;
}

int image_ensure_local(Worker *worker, const json_t *manifest, Fault *fault) {
        const char *image = field_text(manifest, "image");
        Uuid capture;

        if (uuid_parse(image, &capture) >= 0)
                return parcel_ensure_local(worker, SNAPSHOT_NAME(capture.text), fault);

        const json_t *template = stock_template(worker, image);
        if (!template)
                return fail(fault, FAULT_NOT_FOUND,
                            "an upgrade replaced the template; create the sandbox again");
        return host_call(HOSTD_METHOD("Import"),
                         json_pack("{sO ss}", "template", field(template, "name"), "digest", image), NULL,
                         fault);
}

int image_find_memory(Worker *worker, const json_t *manifest, Shape shape, Snapshot *capture) {
        /* An emulated guest sees the same CPU on every node. */
        return snapshot_fetch(worker->db, capture,
                              SQL("UPDATE snapshots SET used_at = greatest(used_at, now()) "
                                  "WHERE id = $1 AND ready AND vcpu = $2 AND memory_mib = $3 AND driver = $4 "
                                  " AND (cpu = $5 AND coalesce(cpu_features <@ $7, true) OR driver = $6) "
                                  "RETURNING *, set_config('synchronous_commit', 'off', true)",
                                  field_text(manifest, "image"), shape.vcpu, shape.memory_mib,
                                  worker->driver->name, worker->cpu, DRIVER_QEMU, worker->cpu_features));
}
