/* bundle.h: an update bundle, which is a zstd tar of manifest.json, manifest.sig and the files that it names.
 * Trusts: the manifest, once a key in the running image has verified it. Nothing is written before that. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

typedef struct BundleReader {
        const char *keys;      /* A pattern for the trusted public keys. */
        const char *directory; /* Where the files go. */
        int (*accept)(const json_t *manifest, Fault *fault);
} BundleReader;

/* Succeeds only if every file is there, with the size and hash that were signed. */
int bundle_unpack(const BundleReader *reader, int fd, json_t **ret_manifest, Fault *fault);
