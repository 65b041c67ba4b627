/* image.h: the disk that a template's sandboxes start from. A manifest's "image" names it: the digest of a
 * stock template, or the ID of the capture that a build made. */
#pragma once

#include "lib/model/snapshot.h"
#include "worker/worker.h"

static inline const char *sandbox_image(const Sandbox *sandbox) {
        return field_text(sandbox->manifest, "image");
}

/* The manifest of the template with that digest, if this release has it built in. Else NULL. */
json_t *stock_template(const Worker *worker, const char *digest);

/* Makes sure that the pool has the manifest's image, by importing or downloading it. */
int image_ensure_local(Worker *worker, const json_t *manifest, Fault *fault);

/* For a manifest with "has_memory", whose capture stands in for a base snapshot. Returns 1 and the capture if
 * it fits the shape, the VMM and the CPU, or else 0. */
int image_find_memory(Worker *worker, const json_t *manifest, Shape shape, Snapshot *capture);
