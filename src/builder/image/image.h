/* image.h: making a template's disk from an image, which is imported or else built from a Dockerfile.
 *
 * Both happen in the build guest, a hidden sandbox that has skopeo and BuildKit (guest-rootfs/builder). Its
 * tools describe an image in one form: "os", "architecture", "config", and "layers" that each have a "digest"
 * and a "path" in the guest. All that they print is hostile input. */
#pragma once

#include "builder/build.h"

/* import.c and dockerfile.c. Each takes its step, and leaves the result in the build's manifest. */

int image_import(Build *build, const json_t *step);
int image_build(Build *build, const json_t *step);

/* guest.c */

/* A drive that goes with the build guest. */
typedef struct Scratch {
        Uuid id;
        int slot;
        int64_t size_mib;
        char image[sizeof(Digest)]; /* What it began as, or was last captured as. Empty at first. */
} Scratch;

/* Makes the build's sandbox. If only one node has the disk of one of the manifests, it runs there. */
int build_guest_create(Build *build, int64_t disk_mib, const json_t *manifests);

/* Consumes the command, and parses what it prints. A failure's message begins with those words. */
int build_guest_run(Build *build, const char *failure, json_t *command, json_t *env, json_t **ret);

int build_guest_write_json(Build *build, const char *path, const json_t *value);

/* Mounts a clone of the manifest's disk, or with NULL an empty file system, of at least that size. */
int scratch_mount(Build *build, const char *path, const json_t *manifest, int64_t size_mib, Scratch *ret);

/* Sets "image" and "disk_mib" in the manifest to a new capture of the drive. */
int scratch_capture(Build *build, Scratch *scratch, json_t *manifest);

/* login.c */

/* Gives the guest the operator's CAs, and the build's login. A login that names no registry is for that of
 * the image, which may be NULL. */
int registry_prepare(Build *build, const char *image);

/* configuration.c */

/* Checks the platform, and takes the variables, the user and the working directory into the manifest. */
int configuration_take(Build *build, const json_t *image);

/* The other way: a template's manifest as an image's "config". */
json_t *configuration_of_template(const json_t *manifest);

/* layers.c */

/* An image's layers, and how far the cache has them. */
typedef struct Stack {
        size_t cached;  /* That many, from the bottom. */
        json_t *bottom; /* The manifest of the disk that has those, or NULL. */
        Digest key;     /* Of the first layer that is missing. */
        bool has_template;
        Waiter claim;
} Stack;

void stack_done(Stack *stack);
#define auto_stack auto_cleanup(stack_done)

/* The base is the manifest of a template that lies below the layers, or NULL. If another build is unpacking
 * the first layer that is missing, this waits for it. */
int stack_find(Build *build, const json_t *base, const json_t *layers, Stack *stack);

/* Unpacks the rest, adds what a sandbox needs, and makes that the manifest's disk. */
int stack_finish(Build *build, const json_t *layers, Stack *stack);
