/* upload.h: a file of any size as one object. S3 takes at most 5 GiB in a PUT, so a large file goes as a
 * multipart upload, whose parts have nothing to do with those of a parcel. */
#pragma once

#include "objstore/bucket.h"

/* An object that has that key stays as it is until the new one is whole. */
int upload_file(Bucket *bucket, const char *key, int fd, Fault *fault);

/* The size of each part but the last. */
size_t upload_part_size(size_t file_size);
