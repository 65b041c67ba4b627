/* blobs.h: the files, contexts and images that are uploaded for builds. A recipe names one by its
 * hash.
 *
 * A blob's row is made first, space-hostd then writes its bytes to the storage pool, and the row is marked
 * ready last. Nothing here parses those bytes. A row that has expired is removed with its file, so to drop a
 * blob is to let it expire now. The row's size is charged to the organization, and is raised before the bytes
 * are written, so uploads that run side by side cannot pass the storage quota between them. */
#pragma once

#include "lib/service/page.h"

/* Where the bytes come from. read() replaces the piece with the next and returns 1, or returns 0 at the end.
 */
typedef struct BlobSource {
        int (*read)(Caller *caller, void *userdata, Buffer *piece);
        void *userdata;
        int64_t size; /* What the client has declared, or -1. */
} BlobSource;

/* An upload in one step. The blob's hash is the SHA-256 of its bytes. */
int blob_store(Caller *caller, BlobSource source, Digest *ret);

/* An upload in two steps, for a client that names the hash itself and sends the bytes without its key.
 *
 * The offer gives a row with the blob's "id" and a "token" for the upload. It returns 1 if the organization
 * has a blob with that hash already, and keeps that one for at least another day. */
int blob_offer(Caller *caller, const char *template, const char *hash, json_t **row);

/* Makes the caller the holder of that token. */
int blob_admit_uploader(Caller *caller, const char *id, const char *token);

/* Stores the bytes of an offered blob, for a caller that was admitted to it. */
int blob_fill(Caller *caller, const Uuid *id, BlobSource source);

/* The organization's uploads, newest first, with those that are not complete. */
int blobs_list(Caller *caller, const PageRequest *request, PageRows *ret);

/* Ends the upload if it is under way. It is refused while a build that has not ended names the blob. */
int blob_delete(Caller *caller, const Uuid *id);
