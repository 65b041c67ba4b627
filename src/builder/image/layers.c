/* layers.c: unpacks an image's layers onto one disk, and captures that disk after each of them.
 *
 * A capture's key in the cache is made of its layer's digest and of the disk below. So an image starts from
 * the last capture that it has in common with any other, and shares all the blocks of that. */
#include "builder/cache.h"
#include "builder/image/image.h"
#include "builder/log.h"
#include "builder/machine.h"

#define MOUNT "/mnt/image"
#define LAYERS_MAX 256

void stack_done(Stack *stack) {
        waiter_leave(&stack->claim);
        json_decref(stack->bottom);
}

static Digest key_of(const Build *build, const json_t *below, const json_t *layer) {
        return cache_key_with_login(build, json_pack("{sO? sO?}", "below", field(below, "image"), "layer",
                                                     field(layer, "digest")));
}

static int climb(Build *build, const json_t *layers, Stack *stack) {
        for (; stack->cached < json_array_size(layers); stack->cached++) {
                json_t *next = NULL;

                stack->key = key_of(build, stack->bottom, json_array_get(layers, stack->cached));
                int r = cache_recall(build, &stack->key, field_text(build->guest, "node_id"), &next);
                if (r <= 0)
                        return r;

                json_decref(stack->bottom);
                stack->bottom = next;
        }
        return 0;
}

int stack_find(Build *build, const json_t *base, const json_t *layers, Stack *stack) {
        WaitList *claims = &build->caller.service->locks;

        if (json_array_size(layers) > LAYERS_MAX)
                return fail(&build->caller.fault, FAULT_INVALID, "the image has over %d layers", LAYERS_MAX);

        stack->has_template = base;
        stack->bottom = json_incref((json_t *) base);

        /* The wait is a poll, since it is the flush of the log that notices a build's deletion. */
        for (;; task_sleep(SEC / 2)) {
                int r = climb(build, layers, stack);
                if (r >= 0)
                        r = build_log_flush_if_due(build);
                if (r < 0 || stack->cached == json_array_size(layers) || build->is_forced ||
                    waiter_join_within(&stack->claim, claims, stack->key.text, 1))
                        return r;
        }
}

static int apply(Build *build, const json_t *layer, Scratch *disk, Stack *stack) {
        Digest key = key_of(build, stack->bottom, layer);

        json_decref(stack->bottom);
        stack->bottom = json_pack("{sb}", "is_layer", true);

        int r = machine_await(build, "apply_layer",
                              json_pack("{ss sO?}", "path", MOUNT, "layer", field(layer, "path")));
        if (r >= 0)
                r = scratch_capture(build, disk, stack->bottom);
        return r < 0 ? r : cache_remember(build, &key, stack->bottom);
}

int stack_finish(Build *build, const json_t *layers, Stack *stack) {
        Scratch disk;

        build_log(build, "info", "Unpacking %zu of the image's %zu layers",
                  json_array_size(layers) - stack->cached, json_array_size(layers));
        int r = scratch_mount(build, MOUNT, stack->bottom, build_disk_mib(build), &disk);
        for (size_t i = stack->cached; r >= 0 && i < json_array_size(layers); i++)
                r = apply(build, json_array_get(layers, i), &disk, stack);
        waiter_leave(&stack->claim);

        if (r >= 0)
                r = machine_ask(build, "adopt",
                                json_pack("{si sb}", "volume", disk.slot, "is_image", !stack->has_template));
        return r < 0 ? r : scratch_capture(build, &disk, build->manifest);
}
